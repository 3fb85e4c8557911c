#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/broadcast/calls.h"
#include "core/broadcast/publishing/commands.h"
#include "core/broadcast/reading/locator.h"

namespace epochcast::core {

// The calls that change or list fences and named cursors.
class TableCalls {
 public:
  TableCalls(const Roster& roster, const Order& order, const Floor& floor, const Locator& locator,
             CatchUpRounds& rounds, Commands& commands)
      : roster_(roster), order_(order), floor_(floor), locator_(locator), rounds_(rounds), commands_(commands) {}

  absl::Status Open(CallId call, const ChangeTable& request);
  absl::Status Open(CallId call, RowKind listed);
  void OnNextPage(CallId call);
  void Close(CallId call) { calls_.erase(call); }
  void EndAll(const absl::Status& status, BroadcastEffects& out);

  // `news` says that something was delivered or ordered, or a round ended.
  void Step(bool news, Moment moment, BroadcastEffects& out);

  bool empty() const { return calls_.empty(); }

 private:
  struct Change {
    internal::Command command;
    std::optional<Start> cursor;
    std::optional<internal::FenceText> fence;
    CatchUpRounds::Ticket round;
    Commands::Ticket sent;
    std::optional<RowKind> must_exist;
  };
  struct Listing {
    RowKind kind = RowKind::kFence;
    CatchUpRounds::Ticket round;
    std::string from;  // The first name that is yet to be listed.
    bool has_room = true;
  };

  // Each returns the status that ends the call, if it ends.
  std::optional<absl::Status> Advance(CallId call, Change& change, Moment moment, BroadcastEffects& out);
  std::optional<absl::Status> Advance(CallId call, Listing& listing, Moment moment, BroadcastEffects& out);
  absl::Status Send(Change& change);

  const Roster& roster_;
  const Order& order_;
  const Floor& floor_;
  const Locator& locator_;
  CatchUpRounds& rounds_;
  Commands& commands_;
  std::map<CallId, std::variant<Change, Listing>> calls_;
  size_t located_ = 0;  // In this step.
  bool fresh_ = false;  // A call has come, or has room, since the last step.
};

}  // namespace epochcast::core
