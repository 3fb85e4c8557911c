#include "tests/sim/simulation.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tests/sim/clients/reshaper.h"
#include "tests/sim/disasters/drill.h"
#include "tests/sim/lone_fault.h"
#include "tests/sim/nemesis.h"
#include "tests/sim/workload.h"

namespace epochcast::sim {
namespace {

constexpr uint64_t kSeedsPerDisaster = 16;
constexpr double kShareWithChanges = 0.25;
constexpr Time kFaultsEnd = 7s;
constexpr Time kShortestRun = 10s;
// For each step of recovery. It covers a learner's wait for the longest ttl, and a client's longest patience.
constexpr Duration kPatience = 8s;
// Well under a lease, so that waiting to find a member dead counts as a pause.
constexpr Duration kLongestShelteredPublish = 150ms;

core::Budgets DrawBudgets(Random& random) {
  core::Budgets budgets;
  const double share = random.OneOf({0.0, 0.4, 0.9});
  const auto shrink = [&](size_t& budget, std::initializer_list<size_t> choices) {
    if (random.Chance(share)) budget = random.OneOf(choices);
  };
  shrink(budgets.batch_bytes, {1, 40, 200});
  shrink(budgets.uncommitted_bytes, {1, 200, 1000});
  shrink(budgets.feed_bytes, {1, 300, 2000});
  shrink(budgets.cache_bytes, {1, 1000, 5000});
  shrink(budgets.page_bytes, {1, 200, 1000});
  shrink(budgets.steps_per_turn, {1, 2, 8});
  shrink(budgets.entries_per_waypoint, {1, 2, 5});
  shrink(budgets.remembered_removals, {1, 2});
  shrink(budgets.remembered_names, {1, 2});
  shrink(budgets.table_bytes, {100, 300});
  shrink(budgets.remembered_publishers, {1, 2});
  budgets.checkpoint_bytes = random.OneOf({1, 200, 1000});
  return budgets;
}

// `mild` keeps the network and the disks fit for holding a lease without a break.
ClusterOptions DrawCluster(Random& random, const SeedOptions& seed, bool mild) {
  const int drawn = random.OneOf({1, 2, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 4, 4, 5, 5, 5, 5, 0});
  const int large = random.OneOf({7, 7, 9});
  ClusterOptions options{.nodes = seed.nodes.value_or(drawn != 0 ? drawn : large)};
  if (seed.changes || random.Chance(kShareWithChanges)) {
    options.spares = std::min(random.OneOf({1, 1, 2, 3}), static_cast<int>(core::kSlots) - options.nodes);
  }
  options.disk = {.slowest_sync = random.OneOf<Duration>({200us, 2ms, mild ? 2ms : 30ms}),
                  .shows_unsynced = random.Chance(0.5)};
  options.weather.longest_delay = random.OneOf<Duration>({200us, 2ms, mild ? 2ms : 30ms});
  if (!mild && random.Chance(0.4)) {
    options.weather.loss = random.OneOf({0.0, 0.02, 0.2});
    options.weather.duplication = random.OneOf({0.0, 0.05});
    options.weather.straying = random.OneOf({0.0, 0.05});
  }
  options.config.lease = random.OneOf({500ms, 500ms, 500ms, 800ms});
  options.config.budgets = DrawBudgets(random);
  if (random.Chance(0.2)) options.config.retain_bytes = random.OneOf({100, 500, 2000});
  if (random.Chance(0.1)) options.config.retain_age = random.OneOf({500ms, 2000ms});
  return options;
}

class Simulation {
 public:
  Simulation(World& world, const SeedOptions& options)
      : world_(world),
        sheltered_(world.random().Chance(0.3)),
        stage_(world, DrawCluster(world.random(), options, sheltered_)),
        cluster_(stage_.cluster()),
        workload_(stage_, /*steady_holders=*/sheltered_) {
    stage_.ledger().broadcast.retention |= cluster_.config().retain_bytes || cluster_.config().retain_age;
    // As while an operator changes the lease, one member at a time.
    if (world.random().Chance(0.15)) {
      for (Node& node : cluster_) node.config().lease = world.random().OneOf({250ms, 500ms, 800ms});
    }
  }

  void Run() {
    cluster_.Start(cluster_.everyone());
    const bool outlives_one = cluster_.everyone().size() >= 3 && world_.random().Chance(0.4);
    if (cluster_.has_spares()) {
      sheltered_ ? ReshapeInCalm() : ReshapeUnderFire();
    } else {
      !sheltered_ ? StrikeEveryone() : outlives_one ? StrikeInTurn() : StrikeAMinority();
      nemesis_->Stop();
    }
    workload_.WindDown();
    DemandRecovery();
    DemandSteadyEpochs();
    DemandCompleteReaders();

    // A broken guarantee often ends in a lack of progress, and says more.
    for (Publisher* publisher : workload_.publishers()) publisher->Close();
    if (const absl::Status verdict = stage_.Judge(); !verdict.ok()) world_.Fail(std::string(verdict.message()));
    if (!unmet_.empty()) world_.Fail(unmet_);
  }

 private:
  void StrikeEveryone() {
    // Some seeds strike during founding.
    if (world_.random().Chance(0.8)) world_.RunFor(300ms);
    nemesis_.emplace(cluster_, cluster_.everyone());
    world_.RunFor(kFaultsEnd - world_.now());
  }

  // E4 and B6: a majority with every leader in it notices nothing of what befalls the rest.
  void StrikeAMinority() {
    Await("E5: a new cluster has no holder", [this] { return AllReady() && EpochsAgree(); });
    SlotSet shelter;
    for (const Watcher* watcher : LeasedWatchers()) shelter = shelter | Leader(*watcher);
    while (!cluster_.IsMajority(shelter)) shelter.insert(world_.random().Member(cluster_.everyone()));
    world_.Trace("nemesis", "spares ", cluster_.config().NamesOf(shelter));
    nemesis_.emplace(cluster_, cluster_.everyone() - shelter);

    std::vector<Watcher*> watchers = LeasedWatchers();
    std::erase_if(watchers, [&](const Watcher* watcher) { return !shelter.contains(watcher->node().slot()); });
    const size_t seen = CountShown(watchers);
    auto& probe = stage_.Add<Publisher>("probe", SlotSet::Of(world_.random().Member(shelter)), absl::Seconds(10));
    for (int i = 0; world_.now() < kFaultsEnd && world_.failure().empty() && unmet_.empty(); ++i) {
      probe.Publish({.payload = absl::StrCat("probe#", i)});
      world_.RunFor(kLongestShelteredPublish);
      Demand(probe.pending() == 0, "B6: a publisher paused, though its node had a sound majority");
      Demand(CountShown(watchers) == seen, "E4: an epoch ended, though its leader had a sound majority");
      world_.RunFor(world_.random().Between(0ms, 200ms));
    }
    probe.Close();
  }

  // E6: holders keep their tokens while one node after another fails, most often one that hosts them.
  void StrikeInTurn() {
    Await("E5: a new cluster has no holder", [this] { return AllReady() && EpochsAgree(); });
    const Time from = world_.now();
    Random& random = world_.random();
    while (world_.now() < kFaultsEnd && world_.failure().empty() && unmet_.empty()) {
      const std::vector<Candidate*>& candidates = workload_.candidates();
      const bool aims = !candidates.empty() && random.Chance(0.7);
      Node& victim = cluster_[aims ? random.Pick(candidates)->node() : random.Member(cluster_.everyone())];
      const LoneFault fault = kLoneFaults[random.Below(std::size(kLoneFaults))];
      StrikeAlone(cluster_, victim, fault, random.Spread(10ms, 2500ms));
      Await("a running node does not become ready", [this] { return AllReady(); });
      // A wiped member counts only once it has waited out the longest ttl.
      world_.RunFor(fault == LoneFault::kWipe ? 2200ms : random.Between(150ms, 600ms));
    }
    stage_.ledger().epochs.fair_spells.push_back({from, world_.now()});
    nemesis_.emplace(cluster_, SlotSet());
  }

  void ReshapeUnderFire() {
    Await("a cluster is not founded", [this] { return MembersReady(); });
    nemesis_.emplace(cluster_, cluster_.everyone());
    Random& random = world_.random();
    ReshapeUntilFaultsEnd([&] {
      // Some sleep through several changes, and some are dead before they are removed.
      if (Node& node = cluster_[random.Member(cluster_.everyone())]; random.Chance(0.03)) {
        node.Crash();
        world_.After(random.Between(1s, 5s), [this, &node] { cluster_.Start(node.only()); });
      }
      world_.RunFor(random.Between(1ms, 300ms));
    });
    nemesis_->Stop();
    FinishReshaping();
  }

  // M1, E6 and B6: clients notice nothing of a change.
  void ReshapeInCalm() {
    Await("a cluster is not founded", [this] { return MembersReady(); });
    const Time from = world_.now();
    auto& probe = stage_.Add<Publisher>("probe", cluster_.everyone(), absl::Seconds(10));
    int probes = 0;
    ReshapeUntilFaultsEnd([&] {
      probe.Publish({.payload = absl::StrCat("probe#", ++probes)});
      world_.RunFor(kLongestShelteredPublish);
      Demand(probe.pending() == 0, "M1: a publisher paused during a change");
    });
    probe.Close();
    FinishReshaping();
    stage_.ledger().epochs.fair_spells.push_back({from, world_.now()});
  }

  void ReshapeUntilFaultsEnd(absl::FunctionRef<void()> pass_time) {
    for (int64_t left = world_.random().Between(1, 2); left > 0; --left) {
      reshapers_.push_back(&stage_.Add<Reshaper>(absl::StrCat("operator", left), cluster_.everyone()));
    }
    while (world_.now() < kFaultsEnd && world_.failure().empty() && unmet_.empty()) {
      for (Reshaper* reshaper : reshapers_) reshaper->Act();
      pass_time();
    }
  }

  // The other machines have run all along, with whatever disks and flags they had.
  void FinishReshaping() {
    // With the smallest windows, a newcomer takes a sync for each message so far.
    for (const Reshaper* reshaper : reshapers_) {
      Demand(world_.RunUntil([&] { return reshaper->idle(); }, 10 * kPatience), "M1: a change does not end");
    }
    Await("M1: a node that is no member is not told so", [this] {
      return (cluster_.running() - cluster_.steady_voters())
          .Where([this](Slot spare) { return cluster_[spare].ready(); })
          .empty();
    });
    if (unmet_.empty()) cluster_.RetireSpares();
  }

  bool MembersReady() {
    return cluster_.steady_voters()
        .Where([this](Slot member) { return !cluster_[member].ready() || !cluster_[member].IsVoter(); })
        .empty();
  }

  void DemandRecovery() {
    Await("a running node does not become ready", [this] { return AllReady(); });
    Await("B1: a publisher stays unanswered", [this] {
      return std::ranges::all_of(workload_.publishers(),
                                 [](const Publisher* publisher) { return publisher->pending() == 0; });
    });
    Await("B7: a call that waits for the order stays unanswered", [this] { return workload_.OrderUsersDone(); });
    for (const Slot slot : cluster_.running()) {
      auto& last = stage_.Add<Publisher>("last@" + cluster_[slot].name(), SlotSet::Of(slot), absl::Seconds(60));
      int attempts = 0;
      const auto acknowledged = [&] {
        if (!last.acknowledged().messages.empty()) return true;
        // A small budget may refuse it while others wait.
        if (last.pending() == 0) last.Publish({.payload = absl::StrCat(last.name(), "#", ++attempts)});
        return false;
      };
      Await("B6: a sound node takes no broadcast", acknowledged, 2ms);
      last.Close();
    }
  }

  // Calls and messages that were delayed can still end an epoch, but then one must last.
  void DemandSteadyEpochs() {
    size_t shown = 0;
    Time changed = world_.now();
    Await("E2, E5: the nodes do not settle on one epoch in each election", [&] {
      const size_t now_shown = CountShown(workload_.watchers());
      if (std::exchange(shown, now_shown) != now_shown || !EpochsAgree()) changed = world_.now();
      return world_.now() >= std::max(changed + 1200ms, kShortestRun);
    });
    for (Watcher* watcher : workload_.watchers()) watcher->log().settled = unmet_.empty() && watcher->node().running();
  }

  void DemandCompleteReaders() {
    Await("B2: the nodes do not deliver the same", [this] { return cluster_.Converged(); });
    std::vector<Reader*> readers = workload_.readers();
    for (const Slot slot : cluster_.running()) {
      readers.push_back(
          &stage_.Add<Reader>("audit@" + cluster_[slot].name(), SlotSet::Of(slot), Reader::Habits{.follows = false}));
    }
    const size_t first_audit = workload_.readers().size();
    const core::Prefix order = StoredOrder(cluster_[cluster_.running().highest()].disk().synced());
    for (size_t i = 0; i < readers.size(); ++i) {
      Reader& reader = *readers[i];
      Await("B5: " + reader.name() + " does not get to the end",
            [&] { return reader.finished() || reader.Reached(order); });
      reader.log().complete = unmet_.empty() && (i >= first_audit || !reader.finished());
    }
  }

  bool AllReady() {
    return std::ranges::all_of(cluster_,
                               [](const Node& node) { return !node.running() || (node.ready() && node.IsVoter()); });
  }

  // Every running node shows the same epoch in each election, and each named one's holder knows that it is.
  bool EpochsAgree() {
    const Watcher* previous = nullptr;
    for (const Watcher* watcher : workload_.watchers()) {
      if (!watcher->node().running()) continue;
      const checkers::WatchLog& log = watcher->log();
      const uint64_t ts = watcher->current().ts;
      const bool same =
          previous != nullptr && previous->log().election == log.election && previous->log().eventual == log.eventual;
      const auto holds = [&](const Candidate* candidate) {
        return candidate->election() == log.election && candidate->token() == ts;
      };
      if (ts == 0 || (same && previous->current().ts != ts)) return false;
      if (!log.election.empty() && std::ranges::none_of(workload_.candidates(), holds)) return false;
      previous = watcher;
    }
    return true;
  }

  std::vector<Watcher*> LeasedWatchers() const {
    std::vector<Watcher*> watchers = workload_.watchers();
    std::erase_if(watchers, [](const Watcher* watcher) { return watcher->log().eventual; });
    return watchers;
  }

  SlotSet Leader(const Watcher& watcher) const {
    const Slot leader = cluster_.config().SlotOf(watcher.current().leader);
    return leader ? SlotSet::Of(leader) : SlotSet();
  }

  static size_t CountShown(const std::vector<Watcher*>& watchers) {
    size_t count = 0;
    for (const Watcher* watcher : watchers) count += watcher->log().shown.size();
    return count;
  }

  void Demand(bool holds, const std::string& otherwise) {
    if (holds || !unmet_.empty()) return;
    world_.Trace("UNMET", otherwise);
    unmet_ = otherwise;
  }

  void Await(const std::string& otherwise, absl::FunctionRef<bool()> done, Duration step = 20ms) {
    for (const Time deadline = world_.now() + kPatience; unmet_.empty() && world_.failure().empty() && !done();) {
      Demand(world_.now() < deadline, otherwise);
      world_.RunFor(step);
    }
  }

  World& world_;
  bool sheltered_;
  Stage stage_;
  Cluster& cluster_;
  Workload workload_;
  std::optional<Nemesis> nemesis_;
  std::vector<Reshaper*> reshapers_;
  std::string unmet_;  // The first demand for progress that was not met.
};

}  // namespace

Outcome RunSeed(uint64_t seed, const SeedOptions& options) {
  World world(seed, options.detail);
  if (options.disasters || seed % kSeedsPerDisaster == 0) {
    const bool mild = world.random().Chance(0.5);
    RunDrill(world, DrawCluster(world.random(), options, mild));
  } else {
    Simulation(world, options).Run();
  }
  return {world.failure(), world.fingerprint(), world.now()};
}

}  // namespace epochcast::sim
