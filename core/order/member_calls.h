#pragma once

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/broadcast/calls.h"
#include "core/order/order.h"

namespace epochcast::core {

// The calls that add or remove a member. Each only compares the configuration with what it wants: it asks the order's
// leader for the first step if that is due and safe, and otherwise waits. So asking again does no harm.
class MemberCalls {
 public:
  MemberCalls(const Config& config, Membership& membership, Order& order, CatchUpRounds& rounds)
      : config_(config), membership_(membership), order_(order), rounds_(rounds) {}

  absl::Status Open(CallId call, ChangeMember request);
  void OnVetted(CallId call);
  void Close(CallId call) { calls_.erase(call); }
  void EndAll(const absl::Status& status, BroadcastEffects& out);

  void Step(Instant now, BroadcastEffects& out);

  bool empty() const { return calls_.empty(); }

 private:
  struct Call {
    ChangeMember wanted;
    CatchUpRounds::Ticket round;  // Until this node knows the configuration as of the call.
    bool begun = false;           // It has seen its change under way, or has asked for it.
    bool copying = false;
    std::optional<MemberProgress> told;

    // These hold for one version of the configuration.
    uint64_t version = 0;
    bool vetted = false;
    uint64_t probe = 0;
    Instant probed_at = kLongAgo;
    Instant asking_since = kNever;
  };

  // Each returns what the call waits for, which is nothing once it is done.
  absl::StatusOr<MemberProgress> Advance(Call& call, Instant now);
  absl::StatusOr<MemberProgress> Add(Call& call, Instant now);
  absl::StatusOr<MemberProgress> Remove(Call& call, Instant now);
  absl::StatusOr<MemberProgress> Ask(Call& call, Instant now);
  MemberProgress AwaitChange() const;

  absl::Status CheckRoomFor(const ChangeMember& wanted) const;
  SlotSet Working(uint64_t probe) const;
  const Configuration& members() const { return membership_.members().latest(); }

  const Config& config_;
  Membership& membership_;
  Order& order_;
  CatchUpRounds& rounds_;
  std::map<CallId, Call> calls_;
  internal::MembersReport::Request request_;
};

}  // namespace epochcast::core
