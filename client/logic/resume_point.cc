#include "client/logic/resume_point.h"

#include "absl/strings/str_cat.h"

namespace epochcast::client {

std::string CompleteStem(const std::string& stem, uint64_t seq) { return absl::StrCat(stem, seq, "-", seq % 97); }

ResumePoint::ResumePoint(const SubscribeOptions& options) {
  request_.set_from(options.from);
  for (const std::string& topic : options.topics) request_.add_topics(topic);
  request_.set_no_follow(!options.follow);
  request_.set_compact_cursors(true);
}

const v1::SubscribeRequest& ResumePoint::OnStreamOpened() {
  stream_answered_ = false;
  // "start" and "now" move, so they hold only until a node has said where they are.
  if (!cursor_.empty()) request_.set_from(cursor_);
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
