#include "client/logic/resume_point.h"

#include "absl/strings/str_cat.h"

namespace epochcast::client {

std::string CompleteStem(const std::string& stem, uint64_t seq) { return absl::StrCat(stem, seq, "-", seq % 97); }

ResumePoint::ResumePoint(const SubscribeOptions& options) {
  if (options.since) {
    request_.set_since_micros(absl::ToUnixMicros(*options.since));
  } else {
    request_.set_from(options.from);
  }
  request_.set_name(options.name);
  request_.set_order(options.order == Order::kCausal ? v1::ORDER_CAUSAL : v1::ORDER_TOTAL);
  for (const std::string& topic : options.topics) request_.add_topics(topic);
  request_.set_no_follow(!options.follow);
  request_.set_compact_cursors(true);
}

const v1::SubscribeRequest& ResumePoint::OnStreamOpened() {
  stream_answered_ = false;
  // "start", "now" and a name all move, so they hold only until a node has said where they are.
  if (cursor_.empty()) return request_;
  request_.set_from(cursor_);
  request_.clear_since_micros();
  request_.clear_name();
  return request_;
}

void ResumePoint::OnResponse(const v1::SubscribeResponse& response, Failover& failover) {
  const bool skipped_some = stream_answered_ && response.cursor() != cursor_;
  if (response.caught_up() || response.delivers_size() > 0 || skipped_some) failover.OnServing();
  stream_answered_ = true;
  cursor_ = response.cursor();
  caught_up_ |= response.caught_up();
}

}  // namespace epochcast::client
