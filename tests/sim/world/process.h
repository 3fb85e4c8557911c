#pragma once

#include <algorithm>
#include <deque>
#include <functional>

#include "tests/sim/world/world.h"

namespace epochcast::sim {

// A monotonic clock with a zero and a rate of its own.
class Clock {
 public:
  // Two clocks then differ by just under the 2% that leases allow for.
  static constexpr int64_t kMaxDriftPpm = 9'900;

  Clock() = default;
  // The extremes are the likeliest rates, since that is where leases break.
  Clock(Random& random, bool drifts)
      : zero_(random.Between(1s, 100'000s)),
        rate_(kMillion +
              (drifts ? random.OneOf<int64_t>({-kMaxDriftPpm, kMaxDriftPpm, -kMaxDriftPpm, kMaxDriftPpm, 0, 37}) : 0)) {
  }

  Duration Read(Time time) const { return zero_ + time * rate_ / kMillion; }

  // The first true time at which the clock shows `reading`, or Time::max() if that is further off than any run.
  Time When(Duration reading) const {
    if (reading <= zero_) return {};
    if (reading - zero_ > 1'000'000s) return Time::max();
    return ((reading - zero_) * kMillion + Duration(rate_ - 1)) / rate_;
  }

 private:
  static constexpr int64_t kMillion = 1'000'000;

  Duration zero_{};
  int64_t rate_ = kMillion;
};

// A thread that can be frozen. What comes for it meanwhile waits in order.
class Process {
 public:
  explicit Process(World& world) : world_(world), wake_(world, [this] { Resume(); }) {}

  template <class Work>
  void Run(Work&& work) {
    if (paused_) {
      backlog_.emplace_back(std::forward<Work>(work));
    } else {
      work();
    }
  }

  void Pause(Duration span) {
    paused_ = true;
    wake_.Set(world_.now() + span);
  }

  void Resume() {
    paused_ = false;
    while (!paused_ && !backlog_.empty()) {
      const std::function<void()> work = std::move(backlog_.front());
      backlog_.pop_front();
      work();
    }
  }

  void Kill() {
    paused_ = false;
    backlog_.clear();
  }

  bool paused() const { return paused_; }

 private:
  World& world_;
  Timer wake_;
  bool paused_ = false;
  std::deque<std::function<void()>> backlog_;
};

}  // namespace epochcast::sim
