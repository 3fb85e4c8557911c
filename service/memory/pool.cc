#include "service/memory/pool.h"

#include <algorithm>
#include <utility>

namespace epochcast::service {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kReviewPeriod(10);
constexpr milliseconds kPageWait(20);
// Looking at a connection takes a system call.
constexpr milliseconds kLookPeriod(100);
constexpr size_t kMostLooks = 512;
// More than pings and small answers come to.
constexpr uint64_t kBytesThatAreMovement = 16 * core::kKiB;
// A connection that moves may be carrying other calls, so this one gets only so many times the patience.
constexpr int kPatienceWhileMoving = 20;
// A request of this size shows that those who are expected to send do so.
constexpr size_t kBulkBytes = core::kMiB;
// So few cannot be why the process is too large.
constexpr size_t kFewCalls = 8;

}  // namespace

void MemoryPool::Claim::Await(size_t bytes, Use use, Line line, std::function<void()> granted) {
  Release();
  wanted_ = bytes;
  use_ = use;
  line_ = line;
  granted_ = std::move(granted);
  const bool others_first = line == Line::kLight ? !pool_.Waiting(line).empty() : pool_.waiting() > 0;
  const bool paced = use == Use::kPage && line == Line::kHeavy;
  if (!others_first && !paced && pool_.Fits(*this)) return pool_.Grant(*this);
  MoveTo(pool_.Waiting(line));
  pool_.wanted_ += wanted_;
  pool_.ReviewWithin({});
}

void MemoryPool::Claim::Hold(size_t bytes, Use use) {
  if (holds(Use::kRequest) && bytes >= kBulkBytes) pool_.request_wait_ = kLongestRequestWait;
  if (!holds(use) && list_ != &pool_.evicted_) MoveTo(pool_.Holders(use));
  Charge(bytes);
}

void MemoryPool::Claim::Release() {
  if (list_ == &own_) return;
  MoveTo(own_);
  granted_ = nullptr;
  Charge(0);
}

void MemoryPool::Claim::MoveTo(std::list<Claim*>& list) {
  if (list_ == &pool_.Waiting(line_)) pool_.wanted_ -= wanted_;
  list.splice(list.end(), *std::exchange(list_, &list), node_);
  since_ = pool_.host_.Now();
  moved_at_ = core::kNever;
}

void MemoryPool::Claim::Charge(size_t bytes) {
  const bool frees = bytes < bytes_;
  pool_.used_ += bytes - bytes_;
  if (light_) pool_.light_used_ -= bytes_;
  bytes_ = bytes;
  light_ = bytes < kLightBytes || (holds(Use::kRequest) && line_ == Line::kLight);
  if (light_) pool_.light_used_ += bytes_;
  if (pool_.pressed()) pool_.ReviewWithin(frees ? milliseconds(0) : kReviewPeriod);
}

void MemoryPool::Review() {
  const core::Instant now = host_.Now();
  if (now < review_at_) return;
  review_at_ = core::kNever;
  if (pressed()) {
    Lapse(now);
    EvictStalled(now);
  }
  const bool more = GrantInTurn();
  if (waiting() == 0) request_wait_ = kLongestRequestWait;
  if (more || pressed() || !evicted_.empty()) ReviewWithin(more ? milliseconds(0) : kReviewPeriod);
}

void MemoryPool::ShrinkTo(double share) {
  capacity_ = static_cast<size_t>(share * static_cast<double>(full_capacity_));
  if (pressed()) ReviewWithin(kReviewPeriod);
}

bool MemoryPool::Fits(const Claim& claim) {
  const bool has_room = used_ + claim.wanted_ <= capacity_;
  if (claim.line_ != Line::kLight) return has_room || used_ == light_used_;
  return light_used_ + claim.wanted_ <= full_capacity_ / 4 || (has_room && waiting() == Waiting(Line::kLight).size());
}

void MemoryPool::Grant(Claim& claim) {
  claim.Hold(claim.wanted_, claim.use_);
  std::exchange(claim.granted_, nullptr)();
}

// Returns whether it stopped early. A large page takes long to read and to encode, so one is enough for a turn of the
// lane, or those who replay the log would slow everybody down.
bool MemoryPool::GrantInTurn() {
  for (Claims& light = Waiting(Line::kLight); !light.empty() && Fits(*light.front());) Grant(*light.front());
  const auto other = [](Line line) { return line == Line::kHeavy ? Line::kUntried : Line::kHeavy; };
  while (true) {
    if (Waiting(next_line_).empty()) next_line_ = other(next_line_);
    const Claims& line = Waiting(next_line_);
    if (line.empty() || !Fits(*line.front())) return false;
    const bool paced = line.front()->use_ == Use::kPage;
    next_line_ = other(next_line_);
    Grant(*line.front());
    if (paced) return waiting() > 0;
  }
}

void MemoryPool::Lapse(core::Instant now) {
  for (Claims& pages = Holders(Use::kPage); !pages.empty() && now - pages.front()->since_ >= kPageWait;) {
    pages.front()->Release();
  }
  Claims& requests = Holders(Use::kRequest);
  const size_t before = requests.size();
  while (!requests.empty() && now - requests.front()->since_ >= request_wait_) {
    requests.front()->Hold(0, Use::kOpenRead);
  }
  // A crowd of streams that have nothing to send is let through faster and faster.
  if (requests.size() < before) request_wait_ = std::max<core::Duration>(request_wait_ / 2, kReviewPeriod);
}

void MemoryPool::EvictStalled(core::Instant now) {
  if (now < next_look_) return;
  next_look_ = now + kLookPeriod;
  size_t coming_back = 0;
  for (Claim* claim : evicted_) {
    coming_back += claim->bytes_;
    if (claim->bytes_ > 0 && StandsStill(*claim, now)) claim->holder_.Disconnect();
  }
  Claims& unsent = Holders(Use::kUnsent);
  size_t looks = 0;
  for (auto next = unsent.begin(); next != unsent.end() && ++looks <= kMostLooks;) {
    Claim& claim = **next++;
    if (!StandsStill(claim, now) && now - claim.since_ < kPatienceWhileMoving * patience_) continue;
    if (used_ + wanted_ <= capacity_ + coming_back && Waiting(Line::kLight).empty()) continue;
    coming_back += claim.bytes_;
    Evict(claim);
  }
}

bool MemoryPool::StandsStill(Claim& claim, core::Instant now) const {
  const uint64_t delivered = claim.holder_.BytesDelivered();
  if (claim.moved_at_ == core::kNever || delivered >= claim.delivered_ + kBytesThatAreMovement) {
    claim.delivered_ = delivered;
    claim.moved_at_ = now;
  }
  return now - claim.moved_at_ >= patience_;
}

void MemoryPool::Evict(Claim& claim) {
  claim.MoveTo(evicted_);
  claim.holder_.Evict();
}

bool MemoryPool::crowded() const {
  size_t claims = waiting();
  for (const Claims& holders : holders_) claims += holders.size();
  return claims > kFewCalls;
}

bool MemoryPool::Shed(double share) {
  for (Claims* claims :
       {&Holders(Use::kOpenRead), &Holders(Use::kRequest), &Waiting(Line::kHeavy), &Waiting(Line::kUntried),
        &Waiting(Line::kLight), &Holders(Use::kUnsent), &Holders(Use::kRegularRead)}) {
    if (claims->size() <= kFewCalls || (claims == &Holders(Use::kRegularRead) && share < 1)) continue;
    const auto count = static_cast<size_t>(share * static_cast<double>(claims->size()));
    for (size_t left = std::clamp<size_t>(count, 1, claims->size() - kFewCalls); left > 0; --left) {
      Evict(*claims->front());
    }
    return true;
  }
  return false;
}

void MemoryPool::ReviewWithin(core::Duration delay) {
  const core::Instant at = host_.Now() + delay;
  if (at >= review_at_) return;
  review_at_ = at;
  host_.ReviewAfter(delay);
}

}  // namespace epochcast::service
