#pragma once

#include <functional>

#include "core/storage/keys.h"
#include "tests/sim/world/world.h"

namespace epochcast::sim {

// What one direction of a link does to messages.
struct Weather {
  Duration longest_delay = 1ms;
  double loss = 0;
  double duplication = 0;
  // A message comes up to two seconds late, and others pass it. The rest stay in order.
  double straying = 0;
};

// The links between nodes, each direction by itself.
class Network {
 public:
  Network(World& world, RankSet everyone, Weather weather, std::function<void(Rank from, Rank to)> on_link_up);

  // Calls `arrive` once for each copy that gets through.
  void Send(Rank from, Rank to, core::Lane lane, std::function<void()> arrive);

  void CutOneWay(RankSet from, RankSet to);
  void Cut(RankSet left, RankSet right);
  // Mends the cuts in both directions, and restores the weather there.
  void Heal(RankSet left, RankSet right);
  void Heal() { Heal(everyone_, everyone_); }
  void SetWeather(RankSet from, RankSet to, Weather weather);
  // The weather that Heal restores.
  void SetClimate(Weather weather) { climate_ = weather; }
  // The connections between the two break and come back.
  void Reset(Rank a, Rank b);

  bool IsCut(Rank from, Rank to) const { return links_[from][to].cut; }

 private:
  struct Link {
    Weather weather;
    bool cut = false;
    Time resetting_until{};
    std::array<Time, 2> last_arrival{};  // By lane.
  };

  void ForEachLink(RankSet from, RankSet to, absl::FunctionRef<void(Rank, Rank, Link&)> visit);

  World& world_;
  RankSet everyone_;
  Weather climate_;
  std::function<void(Rank, Rank)> on_link_up_;
  core::ByRank<core::ByRank<Link>> links_;
};

}  // namespace epochcast::sim
