#pragma once

#include <cstdint>
#include <string>

#include "client/logic/failover.h"
#include "epochcast/subscription.h"
#include "epochcast/v1/broadcast.pb.h"

namespace epochcast::client {

// The cursor or receipt that a stem from a node gives for `seq`.
std::string CompleteStem(const std::string& stem, uint64_t seq);

// Decides where a subscription's next stream starts. Its owner hands out all of one response before it takes the next.
class ResumePoint {
 public:
  explicit ResumePoint(const SubscribeOptions& options);

  // The request for a new stream, to any node.
  const v1::SubscribeRequest& OnStreamOpened();
  // Also tells `failover` if the response shows a working node. An empty one does not: a cut-off node sends that too.
  void OnResponse(const v1::SubscribeResponse& response, Failover& failover);

  // Resumes after the last response. Empty before the first.
  const std::string& cursor() const { return cursor_; }
  bool caught_up() const { return caught_up_; }
  // There is nothing more to ask for.
  bool finished() const { return caught_up_ && request_.no_follow(); }

 private:
  v1::SubscribeRequest request_;
  std::string cursor_;
  bool stream_answered_ = false;
  bool caught_up_ = false;
};

}  // namespace epochcast::client
