#pragma once

#include <map>
#include <optional>

#include "absl/status/status.h"
#include "core/broadcast/calls.h"
#include "core/broadcast/logs/logs.h"
#include "core/broadcast/replication/catch_up.h"

namespace epochcast::core {

// The operator's calls that wait for deliveries: a trim, and the catching up before a backup.
class OperatorCalls {
 public:
  OperatorCalls(const Roster& roster, Logs& logs, CatchUpRounds& rounds)
      : roster_(roster), logs_(logs), rounds_(rounds) {}

  absl::Status Open(CallId call, const Trim& trim);
  void Open(CallId call, CatchUp) { operator_calls_[call] = {.round = rounds_.Start()}; }
  void Close(CallId call) { operator_calls_.erase(call); }
  void EndAll(const absl::Status& status, BroadcastEffects& out);

  // If `following` is not OK, it ends the calls that would have to wait for peers.
  void Step(const absl::Status& following, BroadcastEffects& out);

 private:
  struct OperatorCall {
    std::optional<Frontier> trim_through;
    CatchUpRounds::Ticket round;  // Null once only a sync is awaited.
    WriteId trimmed_in;
  };

  // Returns the status that ends the call, if it ends.
  std::optional<absl::Status> Advance(CallId call, OperatorCall& pending, const absl::Status& following,
                                      BroadcastEffects& out);

  const Roster& roster_;
  Logs& logs_;
  CatchUpRounds& rounds_;
  std::map<CallId, OperatorCall> operator_calls_;
};

}  // namespace epochcast::core
