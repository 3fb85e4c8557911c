#include "client/logic/outbox.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace epochcast::client {
namespace {

constexpr size_t kBatchBytes = 256 << 10;
constexpr size_t kPayloadFraming = 5;
constexpr size_t kLargestRecycledPayload = 2048;
// Nodes may forget a publisher a day after retention has dropped its messages.
constexpr absl::Duration kPublisherIdleLimit = absl::Hours(1);

absl::Status WithNote(const absl::Status& status, const char* note) {
  return {status.code(), absl::StrCat(status.message(), " (", note, ")")};
}

}  // namespace

Outbox::Outbox(Failover failover, std::string random_id)
    : failover_(std::move(failover)), random_id_(std::move(random_id)) {}

void Outbox::Add(std::string_view payload, const BroadcastOptions& options, absl::Time now) {
  if (empty()) failover_.OnProgress(now);
  if (empty() && now - last_acknowledged_ >= kPublisherIdleLimit) TakeNewPublisherId();
  Queued& message = messages_.PushBack();
  message.payload = payload;
  message.options = options;
  message.number = 0;
  payload_bytes_ += payload.size();
}

void Outbox::OnStreamOpened(absl::Time now) {
  failover_.OnAttempt(now);
  past_.OnStreamOpened();
}

bool Outbox::NextRequest(v1::BroadcastStreamRequest& request) {
  const size_t end = probing_ ? std::min<size_t>(size(), 1) : size();
  if (sent_ >= end) return false;

  request.Clear();
  v1::Publication* publication = nullptr;
  for (size_t bytes = 0; sent_ < end && bytes < kBatchBytes; ++sent_) {
    Queued& message = messages_[sent_];
    if (message.number == 0 && message.options.key.empty()) {
      message.generation = generation_;
      message.number = ++last_number_;
    }
    if (publication == nullptr || !Continues(messages_[sent_ - 1], message)) {
      publication = request.add_publications();
      Describe(message, *publication);
      past_.Name(*publication);
      bytes += publication->ByteSizeLong();
    }
    *publication->add_payloads() = message.payload;
    bytes += message.payload.size() + kPayloadFraming;
  }
  return true;
}

bool Outbox::Continues(const Queued& previous, const Queued& next) {
  return previous.number != 0 && next.number == previous.number + 1 && next.generation == previous.generation &&
         next.options.topic == previous.options.topic && next.options.ordered == previous.options.ordered &&
         next.options.fence == previous.options.fence && next.options.headers == previous.options.headers &&
         (next.options.after.empty() || next.options.after == previous.options.after);
}

void Outbox::Describe(const Queued& first, v1::Publication& publication) const {
  publication.set_topic(first.options.topic);
  for (const std::string& cursor : first.options.after) publication.add_after(cursor);
  publication.set_ordered(first.options.ordered);
  if (!first.options.fence.empty()) publication.set_fence(first.options.fence);
  for (const auto& [name, value] : first.options.headers) {
    v1::Header* header = publication.add_headers();
    header->set_name(name);
    header->set_value(value);
  }
  if (first.number == 0) return publication.set_key(first.options.key);
  absl::StrAppend(publication.mutable_publisher(), random_id_, first.generation);
  publication.set_first_number(first.number);
}

bool Outbox::OnAcknowledged(const v1::BroadcastStreamResponse& response, absl::Time now) {
  size_t count = 0;
  for (const v1::Acknowledgement& run : response.acknowledgements()) count += run.count();
  if (count > sent_) return false;
  past_.OnResponse(response);
  if (count == 0) return true;

  for (size_t i = 0; i < count; ++i) {
    if (messages_[i].number != 0) last_acknowledged_ = now;
  }
  Remove(count);
  sent_ -= count;
  probing_ = last_was_data_loss_ = false;
  failover_.OnProgress(now);
  return true;
}

Outbox::Failure Outbox::OnStreamEnded(const absl::Status& status, absl::Time now) {
  const size_t carried = std::exchange(sent_, 0);
  if (!IsRefusal(status)) in_doubt_ = std::max(in_doubt_, carried);
  const absl::Status verdict = failover_.OnFailure(status, now);
  if (verdict.ok() || empty()) return {};
  if (IsRefusal(verdict)) return Refuse(verdict);

  Failure timeout{size(), in_doubt_ == 0 ? verdict : WithNote(verdict, "what was sent may still be delivered")};
  Remove(size());
  // Nobody knows how far the numbers got.
  TakeNewPublisherId();
  return timeout;
}

Outbox::Failure Outbox::Refuse(const absl::Status& refusal) {
  const Queued& refused = messages_[0];
  const absl::Status cause = CauseOf(refused, refusal);
  Failure failure{1, in_doubt_ == 0 ? cause : WithNote(cause, "an earlier attempt may still be delivered")};
  // A restored cluster will never have what the client remembers. The caller's own `after` is blamed first, though.
  const bool data_loss = absl::IsDataLoss(refusal);
  if (data_loss && (refused.options.after.empty() || last_was_data_loss_)) past_.Forget();
  last_was_data_loss_ = data_loss;

  const bool leaves_gap = refused.options.key.empty() || data_loss;
  Remove(1);
  if (leaves_gap) TakeNewPublisherId();
  probing_ = true;
  return failure;
}

// A message in doubt keeps its number behind a gap, and the node blames the publisher for that.
absl::Status Outbox::CauseOf(const Queued& refused, const absl::Status& refusal) {
  if (refused.number == 0) return refusal;
  const bool skipped = absl::IsFailedPrecondition(refusal) && absl::StrContains(refusal.message(), "skipped a number");
  if (skipped && gap_ && gap_->generation == refused.generation) {
    return WithNote(gap_->cause, "an earlier message was refused");
  }
  gap_ = Gap{.generation = refused.generation, .cause = refusal};
  return refusal;
}

void Outbox::TakeNewPublisherId() {
  ++generation_;
  last_number_ = 0;
  last_acknowledged_ = absl::InfiniteFuture();
  // A message that may be stored keeps its identity, or it could be delivered twice.
  for (size_t i = in_doubt_; i < size(); ++i) messages_[i].number = 0;
}

void Outbox::Remove(size_t count) {
  in_doubt_ -= std::min(in_doubt_, count);
  for (; count > 0; --count) {
    std::string& payload = messages_[0].payload;
    payload_bytes_ -= payload.size();
    if (payload.capacity() > kLargestRecycledPayload) std::string().swap(payload);
    messages_.PopFront();
  }
}

}  // namespace epochcast::client
