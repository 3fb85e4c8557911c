#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "core/broadcast/calls.h"
#include "core/broadcast/reading/page_reader.h"
#include "core/broadcast/replication/catch_up.h"

namespace epochcast::core {

// The calls that subscribe on this node. Each pulls a page when it has room for one, so one that stalls holds nothing
// but its cursor.
class Subscribers {
 public:
  Subscribers(const Config& config, const Roster& roster, const Logs& logs, const KeyValueReader& store,
              CatchUpRounds& rounds)
      : config_(config), roster_(roster), logs_(logs), index_(store), rounds_(rounds) {}

  absl::Status Open(CallId call, const Subscribe& request);
  void OnNextPage(CallId call) { turns_.push_back(call); }
  void Close(CallId call) { subscriptions_.erase(call); }
  void EndAll(const absl::Status& status, BroadcastEffects& out);

  // `news` says that something was delivered or a round ended. If `following` is not OK, no more may come here, and it
  // ends each call that has all there is.
  void Serve(bool news, const absl::Status& following, Instant now, BroadcastEffects& out);

  size_t size() const { return subscriptions_.size(); }

 private:
  struct Subscription {
    PageReader::Options options;
    bool follows = true;
    std::optional<Frontier> from;  // Nothing for "now".
    CatchUpRounds::Ticket round;   // Null once the caught-up mark is sent.
    std::optional<PageReader> reader;
    Instant progress_due = kLongAgo;
  };

  // Each returns the status that ends the call, if it ends.
  std::optional<absl::Status> Start(Subscription& subscription);
  std::optional<absl::Status> TakeTurn(CallId call, Subscription& subscription, const absl::Status& following,
                                       Instant now, BroadcastEffects& out);
  absl::Status BelowFloor() const;

  const Config& config_;
  const Roster& roster_;
  const Logs& logs_;
  const RunIndex index_;
  CatchUpRounds& rounds_;

  std::map<CallId, Subscription> subscriptions_;
  // A call with room for a page is in one of these. They may still name calls that have closed.
  std::deque<CallId> turns_;
  std::vector<CallId> idle_;
  Instant next_wake_ = kLongAgo;
  size_t steps_ = 0;  // Taken in this poll.
};

}  // namespace epochcast::core
