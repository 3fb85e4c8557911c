#include "core/broadcast/publishing/own_log.h"

#include "absl/strings/str_cat.h"
#include "core/coverage.h"
#include "core/storage/records.h"

namespace epochcast::core {
namespace {

// Random, since a counter could be lost with the disk. It fits a double exactly, and so any JSON reader.
OriginId Mint(const Config& config) {
  constexpr uint64_t kRandomBits = (uint64_t{1} << 48) - 1;
  return OriginId((config.boot_id.value() & kRandomBits) << 4 | config.self.value());
}

}  // namespace

OwnLog::OwnLog(const Config& config, const KeyValueReader& store, Membership& membership, Logs& logs,
               const Copies& copies)
    : config_(config),
      membership_(membership),
      logs_(logs),
      copies_(copies),
      index_(store),
      stored_origin_(LoadNumber(store, keys::Kind::kOwnOrigin)),
      recovered_length_(logs[stored_origin_].tip.seq) {}

void OwnLog::Claim(bool waiting, Instant now, NodeEffects& out) {
  if (origin_ || membership_.roster().standing() != internal::STANDING_VOTER || !membership_.roster().booted()) return;
  if (stored_origin_ && HoldsLongestTail()) {
    Reached(logs_[stored_origin_].tip.seq > recovered_length_ ? RarePath::kOriginTailPulled : RarePath::kOriginKept);
    origin_ = stored_origin_;
  } else {
    if (!waiting) return;
    // Every origin stays in every cursor, so keeping one is worth a short wait after a start.
    const Instant give_up_at = membership_.booted_at() + config_.lease / 2;
    if (stored_origin_ && now < give_up_at) return out.WakeBy(give_up_at);
    if (stored_origin_) Reached(RarePath::kOriginMinted);
    origin_ = Mint(config_);
    PutNumber(keys::Kind::kOwnOrigin, origin_.value(), out.write);
  }
  uncommitted_.push_back(logs_[origin_].tip);
  out.Note(Notice::Level::kInfo, absl::StrCat("publishing as origin ", origin_.value(),
                                              origin_ == stored_origin_ ? ", as before" : ", which is new"));
}

bool OwnLog::HoldsLongestTail() {
  // A learner's old store may have relayed more than anyone has yet reported.
  const SlotSet voters =
      config_.peers().Where([&](Slot peer) { return membership_.ReportOf(peer).standing == internal::STANDING_VOTER; });
  if (voters != config_.peers() || !membership_.TakeCensus(voters)) return false;
  const Log& log = logs_[stored_origin_];
  const BySlot<Copy>& copies = copies_[stored_origin_];
  return log.synced.seq == log.tip.seq &&
         voters.Where([&](Slot peer) { return copies[peer].received > log.tip.seq; }).empty();
}

bool OwnLog::HasRoom() const {
  const Log& log = logs_[origin_];
  return log.tip.bytes - std::min(uncommitted_.front().bytes, log.synced.bytes) < config_.budgets.uncommitted_bytes;
}

Position OwnLog::Add(std::string_view topic, std::string_view publisher, uint64_t first_number, uint32_t count,
                     std::string_view body, Moment moment, Write& out) {
  const Position first{origin_, length() + 1};
  open_.Add(topic, publisher, first_number, count, body);
  if (!publisher.empty()) index_.Expect(publisher, {first, first_number, count});
  if (open_.bytes() >= config_.budgets.batch_bytes) Seal(moment, out);
  return first;
}

void OwnLog::Review() {
  const Log& log = logs_[origin_];
  index_.OnOwnLogSynced(log.synced.seq);
  while (uncommitted_.size() > 1 && uncommitted_[1].seq <= log.committed) uncommitted_.pop_front();
}

void OwnLog::SealIfDiskIdle(Moment moment, Write& out) {
  const Log& log = logs_[origin_];
  if (open_.count() != 0 && log.synced.seq == log.tip.seq) Seal(moment, out);
}

void OwnLog::Seal(Moment moment, Write& out) {
  // Earlier batches of this log carry the rest of what was settled, and this one follows them.
  BatchPtr batch = open_.Seal(origin_, logs_[origin_].tip, logs_.TakeNewlySettled(), moment.wall_micros);
  uncommitted_.push_back(EndOf(*batch));
  logs_.Append(std::move(batch), out);
}

}  // namespace epochcast::core
