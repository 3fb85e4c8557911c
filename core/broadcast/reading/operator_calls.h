#pragma once

#include <map>
#include <optional>

#include "core/broadcast/calls.h"
#include "core/broadcast/reading/walk.h"

namespace epochcast::core {

// The operator's calls that wait for the order and then for a sync: a trim, and the catching up before a backup.
class OperatorCalls {
 public:
  OperatorCalls(const Config& config, const WriteSequence& writes, const Logs& logs, const Order& order,
                const Locator& locator, Floor& floor, CatchUpRounds& rounds)
      : config_(config),
        writes_(writes),
        logs_(logs),
        order_(order),
        locator_(locator),
        floor_(floor),
        rounds_(rounds) {}

  absl::Status Open(CallId call, const Trim& trim, const internal::Founding& founding);
  absl::Status Open(CallId call, CatchUp);
  void Close(CallId call) { calls_.erase(call); }
  void EndAll(const absl::Status& status, BroadcastEffects& out);

  // If `following` is not OK, it ends the calls that would have to wait for peers.
  void Step(const absl::Status& following, Instant now, BroadcastEffects& out);

  bool empty() const { return calls_.empty(); }

 private:
  struct Call {
    std::optional<Cursor> trim_before;
    bool force = false;
    CatchUpRounds::Ticket round;
    std::optional<Walk> walk;
    uint64_t installs = 0;  // Of the order, when the walk began.
    std::optional<WriteId> done_in;
  };

  // Returns the status that ends the call, if it ends.
  std::optional<absl::Status> Advance(CallId id, Call& call, const absl::Status& following, Instant now,
                                      BroadcastEffects& out);
  absl::Status StepTrim(Call& call, Instant now, BroadcastEffects& out);
  absl::Status CheckNamedCursors(const Walk& trim) const;

  const Config& config_;
  const WriteSequence& writes_;
  const Logs& logs_;
  const Order& order_;
  const Locator& locator_;
  Floor& floor_;
  CatchUpRounds& rounds_;
  std::map<CallId, Call> calls_;
};

}  // namespace epochcast::core
