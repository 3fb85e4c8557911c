#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/broadcast/publishing/commands.h"
#include "core/broadcast/reading/page_reader.h"

namespace epochcast::core {

// The calls that subscribe on this node. Each pulls a page when it has room for one, so one that stalls holds nothing
// but its cursor.
class Subscribers {
 public:
  Subscribers(const Config& config, const KeyValueReader& store, const Logs& logs, const Order& order,
              const Floor& floor, const Locator& locator, CatchUpRounds& rounds, Commands& commands)
      : config_(config),
        logs_(logs),
        order_(order),
        floor_(floor),
        locator_(locator),
        index_(store, order.log()),
        rounds_(rounds),
        commands_(commands) {}

  absl::Status Open(CallId call, const Subscribe& request);
  void OnNextPage(CallId call) { turns_.push_back(call); }
  void Close(CallId call);
  void EndAll(const absl::Status& status, BroadcastEffects& out);

  struct News {
    bool for_all = false;  // Something was ordered, or a round ended.
    bool delivered = false;
  };
  // If `following` is not OK, no more may come here, and it ends each call that has all there is.
  void Serve(News news, const absl::Status& following, Instant now, BroadcastEffects& out);

  size_t size() const { return subscriptions_.size(); }
  bool any_causal() const { return causal_ != 0; }
  bool any_waits_for_order() const { return causal_ != size() || causal_awaits_order_; }

 private:
  struct Subscription {
    PageReader::Options options;
    bool follows = true;
    Start start;
    std::string name;  // Until the named cursor has become the start.
    Commands::Ticket creation;
    Index name_generation;
    CatchUpRounds::Ticket round;        // Null once the caught-up mark is sent.
    CatchUpRounds::Ticket later_round;  // For finding its place again after that.
    std::optional<PageReader> reader;
    bool skips_to_now = false;
    Instant progress_due = kLongAgo;
  };

  absl::Status LookUpName(Subscription& subscription);
  absl::Status FindPlace(Subscription& subscription);
  // Returns the status that ends the call, if it ends.
  std::optional<absl::Status> TakeTurn(CallId call, Subscription& subscription, const absl::Status& following,
                                       Instant now, BroadcastEffects& out);

  const Config& config_;
  const Logs& logs_;
  const Order& order_;
  const Floor& floor_;
  const Locator& locator_;
  const RunIndex index_;
  CatchUpRounds& rounds_;
  Commands& commands_;

  std::map<CallId, Subscription> subscriptions_;
  size_t causal_ = 0;
  // A call with room for a page is in one of these. They may still name calls that have closed.
  std::deque<CallId> turns_;
  std::vector<CallId> awaiting_order_;
  std::vector<CallId> awaiting_delivery_;
  bool causal_awaits_order_ = false;
  uint64_t installs_ = 0;
  Instant next_wake_ = kLongAgo;
  size_t steps_ = 0;  // Taken in this poll.
};

}  // namespace epochcast::core
