#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/time.h"
#include "tests/sim/world/random.h"

namespace epochcast::sim {

using std::chrono_literals::operator""us;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;
using std::chrono_literals::operator""h;

using core::Duration;
using core::Slot;
using core::SlotSet;

// True time, since the start of the run. No node or client can read it.
using Time = core::Duration;

enum class Detail {
  kNone,
  kStory,     // Faults, the nodes' logs, and what clients see.
  kMessages,  // Also every peer message and every write.
};

// Time, chance and the order of events: all that a seed decides.
class World {
 public:
  explicit World(uint64_t seed, Detail detail = Detail::kNone) : random_(seed), detail_(detail) {}

  Time now() const { return now_; }
  Random& random() { return random_; }

  // Events at one time run in the order in which they were scheduled.
  void At(Time time, std::function<void()> event);
  void After(Duration delay, std::function<void()> event) { At(now_ + delay, std::move(event)); }

  // Both stop early at a failure. RunUntil asks `done` after every event, and says whether it came true in time.
  void RunFor(Duration span);
  bool RunUntil(absl::FunctionRef<bool()> done, Duration limit);

  // Only the first failure is kept.
  void Fail(const std::string& why);
  const std::string& failure() const { return failure_; }

  // A digest of when everything happened. Two runs of one seed have the same.
  uint64_t fingerprint() const { return fingerprint_; }

  bool Traces(Detail detail) const { return detail <= detail_; }
  template <class... Parts>
  void Trace(std::string_view who, const Parts&... parts) {
    if (Traces(Detail::kStory)) (BeginLine(who) << ... << parts) << std::endl;
  }

 private:
  struct Entry {
    bool operator>(const Entry& other) const { return time != other.time ? time > other.time : order > other.order; }

    Time time;
    uint64_t order;
    size_t slot;
  };

  std::ostream& BeginLine(std::string_view who) const;

  Random random_;
  Detail detail_;
  Time now_{};
  uint64_t scheduled_ = 0;
  uint64_t fingerprint_ = 0;
  std::vector<Entry> heap_;
  std::vector<std::function<void()>> slots_;  // Apart from the heap, which then moves only small entries.
  std::vector<size_t> free_slots_;
  std::string failure_;
};

// Calls back once, at the time that was set last. It lives as long as its world runs.
class Timer {
 public:
  Timer(World& world, std::function<void()> fire) : world_(world), fire_(std::move(fire)) {}

  // Time::max() cancels.
  void Set(Time deadline);

 private:
  World& world_;
  std::function<void()> fire_;
  Time deadline_ = Time::max();
  Time next_event_ = Time::max();
};

}  // namespace epochcast::sim
