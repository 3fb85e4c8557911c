#include "tests/sim/disasters/drill.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/sim/disasters/operator.h"

namespace epochcast::sim {
namespace {

constexpr Duration kDay = 24h;

ClusterOptions WithRetention(Random& random, ClusterOptions options) {
  options.config.retain_bytes.reset();
  options.config.retain_age.reset();
  if (random.Chance(0.15)) options.config.retain_bytes = random.OneOf({500, 2000});
  // No drill lasts this long, so only a wrong clock could make it drop anything.
  if (random.Chance(0.3)) options.config.retain_age = 7 * kDay;
  return options;
}

class Drill {
 public:
  Drill(World& world, const ClusterOptions& options)
      : world_(world),
        random_(world.random()),
        stage_(world, options),
        cluster_(stage_.cluster()),
        users_(stage_, history_),
        operator_(cluster_, users_),
        trims_(random_.Chance(0.3)) {
    history_.retention = trims_ || options.config.retain_bytes || (options.config.retain_age && options.nodes < 3);
  }

  void Run() {
    using Disaster = void (Drill::*)();
    if (cluster_.has_spares()) {
      operator_.ReplaceMembers(stage_.Add<Reshaper>("operator", cluster_.everyone()));
    } else if (random_.Chance(0.1)) {
      cluster_[random_.Member(cluster_.everyone())].PrepareForSnapshot();
    }
    operator_.Recover({});
    for (int64_t left = random_.Between(1, 3); left > 0 && world_.failure().empty(); --left) {
      if (random_.Chance(0.25)) SetAClockWrong();
      RevertAMachine();
      (this->*random_.OneOf<Disaster>({&Drill::LoseDisks, &Drill::LoseDisks, &Drill::LoseDisks, &Drill::MountWrongDisks,
                                       &Drill::BringBackAnOldDisk, &Drill::Restore, &Drill::Restore,
                                       &Drill::LetADayPass, &Drill::LetADayPass}))();
      operator_.Recover(gone_);
      if (random_.Chance(0.6)) BringBackMachines();
    }
    DemandThatEveryCallEnds();
    Audit();
    Judge();
  }

  void RunSlowCopy() {
    operator_.Recover({});
    CopyOverSlowLinks();
    Audit();
    Judge();
  }

 private:
  void Judge() {
    absl::Status verdict = checkers::Check(stage_.ledger().epochs);
    verdict.Update(checkers::Check(history_));
    if (!verdict.ok()) world_.Fail(std::string(verdict.message()));
  }

  // Everyday faults, which leave the members with different parts of the latest past. They are not mended.
  void Stir() {
    for (int64_t left = random_.Between(1, 4); left > 0; --left) {
      Node& node = cluster_[random_.Member(present())];
      const uint64_t choice = random_.Below(4);
      if (choice == 0) {
        node.Crash();
      } else if (choice == 1) {
        const SlotSet far = random_.Chance(0.5) ? cluster_.everyone() : AnyOf(cluster_.everyone());
        world_.Trace("nemesis", "cuts ", node.name(), " <-> ", cluster_.config().NamesOf(far));
        cluster_.network().Cut(node.only(), far);
      }
      world_.RunFor(random_.Spread(100ms, 2s));
      if (trims_ && random_.Chance(0.5)) Trim();
    }
  }

  void LoseDisks() {
    const Slot survivor = random_.Member(present());
    if (random_.Chance(0.5)) cluster_[survivor].Crash();
    Stir();
    const SlotSet victims = AnyOf(present()) | AnyOf(present());
    // The rest may be struck while the survivor is catching up from them.
    bool struck = false;
    for (const Slot slot : victims - SlotSet::Of(survivor)) {
      if (random_.Chance(0.4)) {
        cluster_[slot].Crash();
        gone_.insert(slot);
      } else {
        Wipe(slot);
      }
      if (!std::exchange(struck, true) && random_.Chance(0.6)) {
        cluster_.network().Heal();
        cluster_.Start(present() - SlotSet::Of(slot));
        const auto batches = [&] { return cluster_[survivor].disk().puts(core::keys::Kind::kBody); };
        const size_t enough = batches() + random_.Between(1, 4);
        world_.RunUntil([&] { return batches() >= enough; }, 400ms);
      }
    }
    while (!cluster_.IsMajority(present())) {
      const Slot replaced = random_.Member(gone_);
      gone_ = gone_ - SlotSet::Of(replaced);
      Wipe(replaced);
    }
    if (operator_.has_backup() && random_.Chance(0.1)) RestoreBackup();
  }

  // A majority starts on empty directories. Nobody gives --join-without, so nothing may be lost.
  void MountWrongDisks() {
    Stir();
    const SlotSet wrong = present() - SlotSet::Of(random_.Member(present()));
    if (!cluster_.IsMajority(wrong)) return;
    for (const Slot slot : wrong) Wipe(slot);
    cluster_.network().Heal();
    cluster_.Start(present());
    world_.RunFor(random_.Spread(200ms, 3s));
    for (const Slot slot : wrong) {
      cluster_[slot].ReplaceStore(*std::exchange(old_disks_[slot], std::nullopt));
      // Once a majority is back, the empty ones are replacements like any other.
      if (wrong.size() == 2) cluster_.Start(SlotSet::Of(slot));
    }
  }

  void BringBackAnOldDisk() {
    const SlotSet replaced = present().Where([this](Slot slot) { return old_disks_[slot].has_value(); });
    if (replaced.empty() || !gone_.empty()) return LoseDisks();
    Node& node = cluster_[random_.Member(replaced)];
    node.ReplaceStore(*old_disks_[node.slot()]);
    cluster_.Start(node.only());
    world_.RunFor(2s);
  }

  void BringBackMachines() {
    if (gone_.empty()) return;
    gone_ = {};
    operator_.Recover({});
  }

  void Restore() {
    if (!operator_.has_backup() || random_.Chance(0.6)) {
      if (random_.Chance(0.3)) Stir();
      operator_.BackUp(cluster_[random_.Member(present())]).IgnoreError();
    }
    Stir();
    if (operator_.has_backup()) RestoreBackup();
  }

  void RestoreBackup() {
    gone_ = {};
    old_disks_ = {};
    // The operator is interrupted, perhaps in the founding, and begins again.
    if (random_.Chance(0.3) && std::ranges::all_of(cluster_, &Node::wall_clock_is_right)) {
      operator_.Restore(AnyOf(cluster_.everyone()) | SlotSet::Of(random_.Member(cluster_.everyone())));
      cluster_.Start(cluster_.everyone());
      world_.RunFor(random_.Spread(1ms, 1s));
    }
    operator_.Restore(cluster_.everyone());
  }

  void LetADayPass() {
    Stir();
    if (random_.Chance(0.5)) cluster_[random_.Member(present())].Crash();
    world_.RunFor(random_.Spread(500ms, 2s));
    if (trims_) Trim();
    users_.Rest(true);
    world_.RunUntil([this] { return users_.idle(); }, 10s);
    users_.OutliveKeys();
    // Keys are forgotten some eras after their messages, and an era passes only while the nodes are awake.
    for (const Duration span : {2h, 2h, 2h, 2h, 2h, 2h, 25h}) {
      operator_.Doze(span);
      world_.RunFor(random_.Between(200ms, 1200ms));
    }
    users_.Rest(false);
    world_.RunFor(2s);
  }

  // One clock at a time is wrong. In a cluster too small to outvote it, it is only ever ahead.
  void SetAClockWrong() {
    for (Node& node : cluster_) node.SetWallClockRight();
    world_.RunFor(1s);  // Until the others have heard of it, they count two wrong clocks.
    Node& node = cluster_[random_.Member(cluster_.everyone())];
    const bool outvoted = cluster_.everyone().size() >= 3;
    const Duration step = random_.Between(30, 300) * kDay * (outvoted && random_.Chance(0.5) ? -1 : 1);
    world_.Trace("nemesis", "steps the wall clock of ", node.name(), " by ", step / kDay, " days");
    node.StepWallClock(step);
    if (!outvoted) users_.DistrustKeys();
    if (random_.Chance(0.7)) world_.After(random_.Spread(1s, 20s), [&node] { node.SetWallClockRight(); });
  }

  void RevertAMachine() {
    const SlotSet prepared = cluster_.running().Where([this](Slot slot) { return cluster_[slot].can_snapshot(); });
    if (prepared.empty() || cluster_.running() != cluster_.everyone() || prepared == cluster_.everyone()) return;
    Node& node = cluster_[prepared.highest()];
    node.TakeSnapshot();
    world_.RunFor(random_.Between(1s, 2s));
    // Out of everyone's hearing, it may get further than it had been.
    cluster_.network().Cut(node.only(), cluster_.everyone());
    world_.RunFor(1s);
    const int boots = node.boots();
    node.RevertToSnapshot();
    world_.RunFor(random_.Spread(1ms, 6s));
    cluster_.network().Heal();
    if (!world_.RunUntil([&] { return node.boots() != boots; }, 8s)) {
      world_.Fail(node.name() + " goes on voting, though it was reverted to a snapshot");
    }
    operator_.Recover({});
  }

  // The links are three times as fast as the writes, but copying all that is kept takes seconds.
  void CopyOverSlowLinks() {
    constexpr size_t kPayloadBytes = 2000;
    history_.retention = true;
    users_.Rest(true);
    for (int64_t left = random_.Between(400, 1000); left > 0; --left) {
      users_.Send(left < 150 ? kPayloadBytes : 0);
      world_.RunFor(1ms);
    }
    world_.RunFor(2s);
    Node& node = cluster_[random_.Member(cluster_.everyone())];
    const Weather slow{.longest_delay = random_.OneOf({20ms, 60ms}), .bytes_per_second = 30 * kPayloadBytes};
    cluster_.network().SetWeather(cluster_.everyone(), node.only(), slow);
    node.ReplaceStore();
    cluster_.Start(node.only());

    world_.Trace("nemesis", "slows the links to ", node.name());

    const Time deadline = world_.now() + 90s;
    while (world_.failure().empty()) {
      const core::Frontier aim =
          StoredLogs(cluster_[(cluster_.everyone() - node.only()).highest()].disk().synced()).delivered;
      for (int i = 0; i < 10; ++i) {
        users_.Send(kPayloadBytes);
        world_.RunFor(100ms);
      }
      if (node.IsVoter() && StoredLogs(node.disk().synced()).delivered.Covers(aim)) break;
      if (world_.now() > deadline) world_.Fail(node.name() + " never catches up, though its links are fast enough");
    }
    operator_.Recover({});
  }

  void DemandThatEveryCallEnds() {
    users_.Rest(true);
    operator_.Await("a call does not end", [this] { return users_.idle(); });
    operator_.Await("E5: no candidate is elected", [this] { return users_.has_holder(); });
    operator_.Recover(gone_);
    for (const Slot slot : cluster_.running()) {
      Demand("a backup", operator_.BackUp(cluster_[slot]));
      Demand("a read from now",
             operator_.Ask(cluster_[slot], core::Subscribe{.from = "now", .no_follow = true}).status);
    }
    users_.NameReceipts();
  }

  void Audit() {
    const auto settle = [this] { world_.RunUntil([this] { return users_.idle(); }, 20s); };
    settle();
    const Slot first = cluster_.running().highest();
    std::string from = "start";
    if (history_.retention) {
      from = operator_.Ask(cluster_[first], core::Subscribe{.from = "now", .no_follow = true}).cursor;
      // The nodes must agree on which of these are forgotten.
      for (int i = 0; i < 3; ++i) users_.Resend();
      settle();
    }
    // What is still in doubt is delivered or not by now.
    world_.RunUntil([this] { return cluster_.Converged(); }, 1s);
    users_.CatchUp();
    settle();
    for (const Slot slot : cluster_.running()) {
      Answer answer = operator_.Ask(cluster_[slot], core::Subscribe{.from = from, .no_follow = true});
      if (history_.retention && absl::IsOutOfRange(answer.status)) continue;
      Demand("a read to the end", answer.status);
      history_.audits.push_back({.reader = "audit@" + cluster_[slot].name(), .payloads = std::move(answer.payloads)});
    }
  }

  void Demand(const char* what, const absl::Status& status) {
    if (!status.ok()) world_.Fail(absl::StrCat("after the recovery, ", what, " fails: ", status.ToString()));
  }

  void Wipe(Slot slot) {
    cluster_[slot].Crash();
    old_disks_[slot] = cluster_[slot].disk().synced();
    cluster_[slot].ReplaceStore();
  }

  void Trim() {
    const std::string cursor = users_.cursor();
    if (cursor.empty()) return;
    world_.Trace("operator", "trims");
    for (const Slot slot : cluster_.running())
      Ask(world_, cluster_[slot], core::Trim{cursor}, 1s, [](const Answer&) {});
    world_.RunFor(200ms);
  }

  SlotSet present() const { return cluster_.everyone() - gone_; }
  SlotSet AnyOf(SlotSet slots) { return slots & SlotSet::FromBits(random_.Next()); }

  World& world_;
  Random& random_;
  Stage stage_;
  Cluster& cluster_;
  checkers::DisasterHistory history_;
  Users users_;
  Operator operator_;
  const bool trims_;
  SlotSet gone_;  // Machines that are down with their disks, perhaps for good.
  core::BySlot<std::optional<Records>> old_disks_;
};

}  // namespace

void RunDrill(World& world, ClusterOptions options) {
  Random& random = world.random();
  if (options.nodes != 3 || !random.Chance(0.02)) return Drill(world, WithRetention(random, options)).Run();
  ClusterOptions loaded;
  loaded.config.retain_bytes = random.OneOf({100'000, 200'000});
  loaded.config.budgets.feed_bytes = loaded.config.budgets.page_bytes = 8000;
  loaded.config.budgets.steps_per_turn = random.OneOf({2, 4});
  Drill(world, loaded).RunSlowCopy();
}

}  // namespace epochcast::sim
