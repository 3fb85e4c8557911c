#include "tests/sim/world/network.h"

#include <utility>

namespace epochcast::sim {

Network::Network(World& world, SlotSet everyone, Weather weather, std::function<void(Slot, Slot)> on_link_up)
    : world_(world), everyone_(everyone), climate_(weather), on_link_up_(std::move(on_link_up)) {
  SetWeather(everyone, everyone, weather);
}

void Network::Send(Slot from, Slot to, core::Lane lane, absl::FunctionRef<size_t()> bytes,
                   std::function<void()> arrive) {
  Link& link = links_[from][to];
  Random& random = world_.random();
  if (link.cut || world_.now() < link.resetting_until || random.Chance(link.weather.loss)) return;
  if (random.Chance(link.weather.duplication)) world_.After(random.Spread(50us, 2s), arrive);
  if (random.Chance(link.weather.straying)) return world_.After(random.Spread(1ms, 2s), std::move(arrive));
  const size_t index = lane == core::Lane::kControl ? 0 : 1;
  Time sent = world_.now();
  if (const auto rate = static_cast<int64_t>(link.weather.bytes_per_second); rate != 0) {
    sent = link.busy_until[index] =
        std::max(sent, link.busy_until[index]) + Duration(1s) * static_cast<int64_t>(bytes()) / rate;
  }
  Time& last_arrival = link.last_arrival[index];
  last_arrival = std::max(last_arrival, sent + random.Spread(link.weather.shortest_delay, link.weather.longest_delay));
  world_.At(last_arrival, std::move(arrive));
}

void Network::CutOneWay(SlotSet from, SlotSet to) {
  ForEachLink(from, to, [](Slot, Slot, Link& link) { link.cut = true; });
}

void Network::Cut(SlotSet left, SlotSet right) {
  CutOneWay(left, right);
  CutOneWay(right, left);
}

void Network::Heal(SlotSet left, SlotSet right) {
  const auto heal = [this](Slot from, Slot to, Link& link) {
    link.weather = climate_;
    // The hint is optional, so the cores must do without it too.
    if (std::exchange(link.cut, false) && world_.random().Chance(0.5)) on_link_up_(from, to);
  };
  ForEachLink(left, right, heal);
  ForEachLink(right, left, heal);
}

void Network::SetWeather(SlotSet from, SlotSet to, Weather weather) {
  ForEachLink(from, to, [&](Slot, Slot, Link& link) { link.weather = weather; });
}

void Network::Reset(Slot a, Slot b) {
  const Time back = world_.now() + world_.random().Spread(1ms, 200ms);
  links_[a][b].resetting_until = links_[b][a].resetting_until = back;
  world_.At(back, [this, a, b] {
    on_link_up_(a, b);
    on_link_up_(b, a);
  });
}

void Network::ForEachLink(SlotSet from, SlotSet to, absl::FunctionRef<void(Slot, Slot, Link&)> visit) {
  for (const Slot sender : from) {
    for (const Slot recipient : to - SlotSet::Of(sender)) visit(sender, recipient, links_[sender][recipient]);
  }
}

}  // namespace epochcast::sim
