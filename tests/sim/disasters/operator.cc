#include "tests/sim/disasters/operator.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "tests/sim/world/backup.h"

namespace epochcast::sim {
namespace {

// With the smallest pages, a member that is far behind takes a round trip for each record.
Duration Stretched(Duration patience, const core::Config& config) {
  return config.budgets.page_bytes == 1 ? 6 * patience : patience;
}

}  // namespace

void Operator::ReplaceMembers(Reshaper& reshaper) {
  Random& random = world_.random();
  const auto finish = [&] { Await("M1: a change does not end", [&] { return reshaper.idle(); }); };
  cluster_.Start(cluster_.everyone());
  for (int64_t left = random.Between(1, 3); left > 0 && world_.failure().empty(); --left) {
    reshaper.Add(random.Member(cluster_.everyone() - cluster_.steady_voters()));
    finish();
    reshaper.Remove(random.Member(cluster_.steady_voters()));
    finish();
  }
  cluster_.RetireSpares();
}

void Operator::Recover(SlotSet gone) {
  Random& random = world_.random();
  world_.Trace("operator", "recovers without {", cluster_.config().NamesOf(gone), "}");
  cluster_.network().Heal();
  for (const Slot slot : cluster_.everyone() - gone) {
    cluster_.Start(SlotSet::Of(slot));
    if (random.Chance(0.3)) world_.RunFor(random.Spread(1ms, 1s));
  }
  // A stale store first has to find that it is one.
  world_.RunFor(300ms);
  if (!world_.RunUntil([this] { return AllReady(); }, 2s)) {
    const SlotSet lost = gone | cluster_.everyone().Where([this](Slot slot) { return !cluster_[slot].IsVoter(); });
    if (lost != gone && (!gone.empty() || cluster_.IsMajority(lost))) JoinWithout(lost);
  }
  Await("a running node does not become ready", [this] { return AllReady(); });
  for (Node& node : cluster_) node.config().join_without = {};
}

// The manual asks for a new backup after a recovery under a wrong clock.
void Operator::DiscardBackupIfAClockIsWrong() {
  if (!std::ranges::all_of(cluster_, &Node::wall_clock_is_right)) backup_.reset();
}

void Operator::JoinWithout(SlotSet lost) {
  world_.Trace("operator", "gives up the disks of ", cluster_.config().NamesOf(lost));
  DiscardBackupIfAClockIsWrong();
  if (cluster_.IsMajority(lost)) {
    core::Frontier surviving;
    for (const Slot slot : cluster_.everyone() - lost) {
      surviving.Advance(StoredLogs(cluster_[slot].disk().synced()).delivered);
    }
    users_.AcceptLoss([&](core::Position position, Time /*acknowledged*/) { return surviving.Covers(position); });
  }
  for (const Slot slot : lost) {
    Node& node = cluster_[slot];
    node.MayBeStale();
    if (!node.running()) continue;
    node.Crash(Disk::Unsynced::kKept);
    core::Config& flags = node.config();
    flags.join_without =
        flags.peers().Where([&](Slot peer) { return lost.contains(cluster_.config().SlotOf(flags.NameOf(peer))); });
    cluster_.Start(node.only());
    world_.RunFor(world_.random().Spread(1ms, 2s));
  }
}

absl::Status Operator::BackUp(Node& node) {
  const Time begun = world_.now();
  const absl::Status status = Ask(node, core::CatchUp{}).status;
  world_.Trace("operator", "backs up ", node.name(), ": ", status);
  if (status.ok()) backup_ = {sim::Restore(node.disk().synced(), world_.random().Next() | 1), begun};
  return status;
}

void Operator::Restore(SlotSet restored) {
  world_.Trace("operator", "restores ", cluster_.config().NamesOf(restored));
  for (Node& node : cluster_) node.ReplaceStore(restored.contains(node.slot()) ? backup_->restored : Records());
  cluster_.ForgetMembers(cluster_[cluster_.everyone().highest()].config().members);
  // A restore takes longer than any message is under way, and than the nodes' own leases.
  world_.RunFor(3s);
  users_.AcceptLoss([this](core::Position /*position*/, Time acknowledged) { return acknowledged < backup_->begun; });
  DiscardBackupIfAClockIsWrong();
}

void Operator::Await(const std::string& otherwise, absl::FunctionRef<bool()> done) {
  const Duration patience = Stretched(20s, cluster_.config());
  // Most of a long wait is for leases to run out, which they do asleep too.
  for (int naps = 0; !world_.RunUntil(done, naps < 5 ? 2500ms : patience) && world_.failure().empty(); ++naps) {
    if (naps < 5) {
      Doze(30s);
      continue;
    }
    std::string causes;
    for (const Slot slot : cluster_.running()) {
      absl::StrAppend(&causes, "; ", cluster_[slot].replicate().core().status().ready.ToString());
    }
    world_.Fail(otherwise + causes);
  }
}

Answer Operator::Ask(Node& node, core::BroadcastRequest request) {
  const Duration timeout = Stretched(8s, cluster_.config());
  const auto answer = std::make_shared<std::optional<Answer>>();
  sim::Ask(world_, node, std::move(request), timeout, [answer](const Answer& ended) { *answer = ended; });
  world_.RunUntil([&] { return answer->has_value(); }, timeout);
  return answer->value_or(Answer{.status = absl::AbortedError("the run has failed")});
}

void Operator::Doze(Duration span) {
  world_.Trace("operator", "lets ", span / 1s, " s pass");
  for (Node& node : cluster_) node.Pause(span);
  users_.Doze(span);
  world_.RunFor(span);
}

bool Operator::AllReady() {
  if (world_.now() < next_look_) return false;
  next_look_ = world_.now() + 20ms;
  return std::ranges::all_of(cluster_, [](const Node& node) {
    return !node.running() || (node.IsVoter() && node.replicate().core().status().ready.ok());
  });
}

}  // namespace epochcast::sim
