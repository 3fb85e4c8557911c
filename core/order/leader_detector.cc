#include "core/order/leader_detector.h"

#include <algorithm>
#include <utility>

#include "core/coverage.h"

namespace epochcast::core {
namespace {

// Two pulses and a half.
constexpr int kHeartbeatsOfPatience = 5;
// Epochs that change more often than this show slow links or starved machines, rather than dead leaders.
constexpr int kLeasesOfCalm = 10;

}  // namespace

Slot LeaderDetector::Step(const EpochChange& epoch, bool keeps_up, Instant now, NodeEffects& out) {
  BackOff(epoch.last_ts(), now);
  Survey(keeps_up, now, out);
  return membership_.roster().standing() == internal::STANDING_VOTER ? Choose(epoch) : Slot();
}

void LeaderDetector::BackOff(EpochTs promise, Instant now) {
  const Instant calm_since = now - kLeasesOfCalm * config_.lease;
  if (changed_at_.back() < calm_since) patience_ = kHeartbeatsOfPatience * config_.heartbeat();
  if (std::exchange(promise_, promise) == promise) return;
  if (changed_at_.front() >= calm_since) patience_ = std::min(2 * patience_, 4 * config_.lease);
  std::shift_left(changed_at_.begin(), changed_at_.end(), 1);
  changed_at_.back() = now;
}

void LeaderDetector::Survey(bool keeps_up, Instant now, NodeEffects& out) {
  const auto within_patience = [&](Instant since) {
    if (since == kNever) return true;
    if (now < since + patience_) out.WakeBy(since + patience_);
    return now < since + patience_;
  };
  live_ = membership_.reaches().Where([&](Slot peer) { return heard_at_[peer] && within_patience(*heard_at_[peer]); });
  const SlotSet voters = membership_.voters() & (live_ | SlotSet::Of(config_.self));
  if (!voters.contains(config_.self) || !config_.quorum().IsMajority(voters)) {
    fitness_ = internal::FITNESS_UNSPECIFIED;
  } else {
    const bool fit = keeps_up && within_patience(membership_.writes().writing_since());
    fitness_ = fit ? internal::FITNESS_FIT : internal::FITNESS_QUORATE;
  }
  sighted_ts_ = HighestOffer(internal::FITNESS_FIT);
}

EpochTs LeaderDetector::HighestOffer(internal::Fitness fitness) const {
  EpochTs highest;
  for (const Slot peer : live_) {
    const internal::OrderReport& report = reports_[peer];
    if (report.epoch().offering() && report.fitness() >= fitness) highest = std::max(highest, PromiseOf(report));
  }
  return highest;
}

// The highest timestamp wins, and not each node's own incumbent, or three leaders could keep a minority each.
Slot LeaderDetector::Choose(const EpochChange& epoch) const {
  const Slot self = config_.self;
  for (const internal::Fitness fitness : {internal::FITNESS_FIT, internal::FITNESS_QUORATE}) {
    EpochTs highest = HighestOffer(fitness);
    if (epoch.offering() && fitness_ >= fitness) highest = std::max(highest, epoch.last_ts());
    for (const Slot peer : live_) {
      const EpochTs sighted(reports_[peer].sighted_ts());
      if (sighted <= highest || !(config_.peers() - live_).contains(LeaderOf(sighted))) continue;
      Reached(RarePath::kOrderLeaderKnownSecondHand);
      highest = sighted;
    }
    if (config_.everyone().contains(LeaderOf(highest))) return LeaderOf(highest);

    SlotSet candidates = live_.Where([&](Slot peer) { return reports_[peer].fitness() >= fitness; });
    if (fitness_ >= fitness) candidates.insert(self);
    if (!candidates.empty()) return candidates.highest();
  }
  return {};
}

}  // namespace epochcast::core
