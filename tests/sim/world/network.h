#pragma once

#include <functional>

#include "core/storage/keys.h"
#include "tests/sim/world/world.h"

namespace epochcast::sim {

// What one direction of a link does to messages.
struct Weather {
  Duration shortest_delay = 50us;
  Duration longest_delay = 1ms;
  double loss = 0;
  double duplication = 0;
  // A message comes up to two seconds late, and others pass it. The rest stay in order.
  double straying = 0;
  // For each lane. Messages queue behind each other. 0 is no limit.
  size_t bytes_per_second = 0;
};

// The links between nodes, each direction by itself.
class Network {
 public:
  Network(World& world, SlotSet everyone, Weather weather, std::function<void(Slot from, Slot to)> on_link_up);

  // Calls `arrive` once for each copy that gets through.
  void Send(Slot from, Slot to, core::Lane lane, absl::FunctionRef<size_t()> bytes, std::function<void()> arrive);

  void CutOneWay(SlotSet from, SlotSet to);
  void Cut(SlotSet left, SlotSet right);
  // Mends the cuts in both directions, and restores the weather there.
  void Heal(SlotSet left, SlotSet right);
  void Heal() { Heal(everyone_, everyone_); }
  void SetWeather(SlotSet from, SlotSet to, Weather weather);
  // The weather that Heal restores.
  void SetClimate(Weather weather) { climate_ = weather; }
  // The connections between the two break and come back.
  void Reset(Slot a, Slot b);

  bool IsCut(Slot from, Slot to) const { return links_[from][to].cut; }

 private:
  struct Link {
    Weather weather;
    bool cut = false;
    Time resetting_until{};
    std::array<Time, 2> last_arrival{};  // By lane.
    std::array<Time, 2> busy_until{};
  };

  void ForEachLink(SlotSet from, SlotSet to, absl::FunctionRef<void(Slot, Slot, Link&)> visit);

  World& world_;
  SlotSet everyone_;
  Weather climate_;
  std::function<void(Slot, Slot)> on_link_up_;
  core::BySlot<core::BySlot<Link>> links_;
};

}  // namespace epochcast::sim
