#pragma once

#include <optional>
#include <set>
#include <string>

#include "core/epoch/calls.h"

namespace epochcast::core {

// The calls that watch one sequence of epochs, and what they were last shown.
class Watchers {
 public:
  void Add(CallId call, EpochEffects& out) {
    calls_.insert(call);
    out.Indicate(call, Shown{shown_});
  }
  void Remove(CallId call) { calls_.erase(call); }

  void Show(std::optional<Epoch> epoch, EpochEffects& out) {
    shown_ = std::move(epoch);
    for (const CallId call : calls_) out.Indicate(call, Shown{shown_});
  }

  // The holder has moved, which is no event.
  void SetLeader(const std::string& leader) { shown_->leader = leader; }

  const std::optional<Epoch>& shown() const { return shown_; }
  // 0 with no leader. One timestamp names one epoch.
  EpochTs shown_ts() const { return shown_ ? shown_->ts : EpochTs(); }
  const std::set<CallId>& calls() const { return calls_; }

 private:
  std::set<CallId> calls_;
  std::optional<Epoch> shown_;
};

}  // namespace epochcast::core
