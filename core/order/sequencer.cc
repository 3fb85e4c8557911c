#include "core/order/sequencer.h"

#include <algorithm>

#include "absl/container/btree_set.h"
#include "core/broadcast/logs/origins.h"
#include "core/broadcast/logs/replay.h"
#include "core/coverage.h"

namespace epochcast::core {
namespace {

// A second entry spares a message the wait for the one before. More would only add syncs.
constexpr size_t kMostUndecided = 2;

constexpr Duration kClockSkew = std::chrono::minutes(1);

// A save reads the order up to its cursor.
constexpr size_t kWorkPerCommand = 4 * kLightWorkPerStep;

// One wrong clock must not lead every later search by time astray.
internal::OrderEntry WithinTime(internal::OrderEntry entry, int64_t latest_micros) {
  for (internal::Step& step : *entry.mutable_steps()) {
    step.set_wall_micros(std::min(step.wall_micros(), latest_micros + kClockSkew.count()));
  }
  return entry;
}

bool ChangesState(const EntryPtr& entry) { return entry->steps().empty() || !entry->rows().empty(); }

internal::Step& AddStepThrough(OriginId origin, Seq from, const LogMark& end, internal::OrderEntry& entry) {
  internal::Step& step = *entry.add_steps();
  step.set_origin(origin.value());
  step.set_count(end.seq - from);
  end.ToRecord(*step.mutable_end());
  return step;
}

void AddStep(const internal::Batch& batch, internal::StepKind kind, internal::OrderEntry& entry) {
  const internal::BatchHeader& header = batch.header();
  internal::Step* step = entry.steps().empty() ? nullptr : &*entry.mutable_steps()->rbegin();
  if (step == nullptr || step->origin() != header.origin() || step->kind() != kind) {
    step = entry.add_steps();
    step->set_origin(header.origin());
    step->set_kind(kind);
  }
  step->set_count(step->count() + CountOf(header));
  *step->mutable_end() = header.end();
  step->set_wall_micros(std::max(step->wall_micros(), header.wall_micros()));
}

}  // namespace

EntryPtr Sequencer::Next(const Situation& situation, NodeEffects& out) {
  const Instant now = situation.moment.now;
  // Verdicts are given on the decided table, so nothing is proposed behind an entry that changes it.
  if (log_.tail().size() >= kMostUndecided || std::ranges::any_of(log_.tail(), ChangesState)) return nullptr;
  if (log_.end().index < situation.lowest) return Seal({}, log_.end(), situation.lowest);

  // The members that the next step builds on are those of the last one decided.
  if (log_.has_decided_members()) return nullptr;
  if (const std::optional<Configuration> members = member_steps_.Next(situation.latest_micros)) {
    internal::OrderEntry entry;
    members->ToRecord(*entry.mutable_members());
    return Seal(std::move(entry), log_.end());
  }

  const std::optional<internal::Loss> loss = losses_.Find(now);
  if (loss || eras_.Due(situation.floor, situation.moment)) {
    if (!log_.tail().empty()) return nullptr;
    internal::OrderEntry entry = loss ? internal::OrderEntry() : eras_.Begin();
    if (loss) *entry.add_losses() = *loss;
    return Seal(std::move(entry), log_.end());
  }

  if (Tip().logs.empty()) {
    std::optional<internal::OrderEntry> cut = Cut();
    if (!cut) return nullptr;
    if (!cut->steps().empty()) return Seal(WithinTime(std::move(*cut), situation.latest_micros), log_.end());
  }
  if (tip_.bytes == logs_.settled_bytes()) return nullptr;
  const bool much_waits = logs_.settled_bytes() - tip_.bytes >= config_.retention_step_bytes();
  if (!situation.wanted && !much_waits && now < gathers_until_) {
    out.WakeBy(gathers_until_);
    return nullptr;
  }
  internal::OrderEntry entry = Steps();
  if (entry.steps().empty()) return nullptr;
  EntryPtr sealed = Seal(WithinTime(std::move(entry), situation.latest_micros), log_.end());
  tip_.Extend(*sealed);
  gathers_until_ = tip_.bytes == logs_.settled_bytes() ? now + 2 * config_.heartbeat() : now;
  return sealed;
}

void Sequencer::Rest() {
  eras_.Abandon();
  member_steps_.Rest();
  first_round_.reset();
}

const Prefix& Sequencer::Tip() {
  if (tip_.end == log_.end()) return tip_;
  tip_ = log_.decided().prefix();
  for (const EntryPtr& entry : log_.tail()) tip_.Extend(*entry);
  return tip_;
}

// Nodes have different floors within what format 1 stored, so it is not ordered afresh. It all comes first, as one
// cut. Returns nothing until this node has all that may have been acknowledged.
std::optional<internal::OrderEntry> Sequencer::Cut() {
  if (!first_round_) first_round_ = rounds_.Start();
  if (!first_round_->reached()) return std::nullopt;
  internal::OrderEntry entry;
  entry.set_cut(true);
  for (const auto& [origin, log] : logs_.all()) {
    if (!IsOfFormat1(origin) || !log.settled.seq) continue;
    internal::Step& step = AddStepThrough(origin, Seq(), log.settled, entry);
    if (log.settled.seq > log.base.seq) {
      step.set_wall_micros(logs_.batches().Peek({origin, log.settled.seq})->header().wall_micros());
    }
  }
  return entry;
}

internal::OrderEntry Sequencer::Steps() {
  internal::OrderEntry entry;
  // Only a node that has abandoned its own order has erased what the cluster's lacks.
  for (const auto& [origin, log] : logs_.all()) {
    if (log.base.seq > tip_.frontier[origin]) AddStepThrough(origin, tip_.frontier[origin], log.base, entry);
  }
  if (!entry.steps().empty()) return entry;

  Judge judge(log_, entry);
  Replay replay(logs_, tip_.frontier);
  replay.Aim(logs_.settled());
  absl::btree_set<OriginId> stale;
  Index next = tip_.end.index + 1;
  uint64_t bytes = 0;
  // That is as much as all the publishers' windows hold.
  const uint64_t most_bytes = config_.everyone().size() * config_.budgets.uncommitted_bytes;
  for (size_t work = 0; work < kLightWorkPerStep * config_.budgets.steps_per_turn && bytes < most_bytes &&
                        judge.changed_bytes() < config_.budgets.page_bytes;) {
    const BatchPtr batch = replay.Next();
    if (!batch) break;
    const internal::BatchHeader& header = batch->header();
    const Position first{OriginId(header.origin()), Seq(header.first_seq())};
    // What was sealed behind a stale batch goes too, or a publisher's later messages would lack its earlier ones.
    const uint64_t lowest_era = stale.contains(first.origin) ? tip_.era.number() : tip_[first.origin].stale_era;
    if (header.era() + kErasUntilStale <= tip_.era.number() || header.era() < lowest_era) {
      Reached(RarePath::kStaleBatchSkipped);
      stale.insert(first.origin);
      judge.Refuse(first, CountOf(header), internal::REFUSAL_STALE);
      AddStep(*batch, internal::STEP_KIND_STALE, entry);
    } else {
      judge.Weigh(header.commands() ? *logs_.batches().WithBody(batch) : *batch, next);
      AddStep(*batch, header.commands() ? internal::STEP_KIND_COMMANDS : internal::STEP_KIND_UNSPECIFIED, entry);
    }
    next = next + CountOf(header);
    bytes += batch->body().size();
    work += header.commands() ? kWorkPerCommand * CountOf(header) : batch->body().empty() ? kLightWorkPerStep : 1;
    replay.Pass({first.origin, EndOf(*batch).seq});
  }
  judge.Finish();
  return entry;
}

}  // namespace epochcast::core
