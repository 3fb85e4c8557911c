#include "core/broadcast/logs/eraser.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/broadcast/logs/origins.h"
#include "core/broadcast/logs/replay.h"
#include "core/coverage.h"
#include "core/storage/records.h"

namespace epochcast::core {

using keys::Kind;

void Eraser::Step(std::optional<Index> keep_after, Instant now, NodeEffects& out) {
  // One step per sync leaves the disk to publishers.
  if (logs_.floor().empty() || writes_.synced() < last_write_) return;
  const size_t mutations_before = out.write.mutations.size();
  const Index through = std::min(floor_.index(), keep_after.value_or(floor_.index()));
  if (through < floor_.index()) Reached(RarePath::kErasureHeldForPeer);
  if (std::exchange(entries_erased_for_, through) != through) order_.EraseThrough(through, out.write);

  const internal::Era& era = order_.prefix().era;
  const std::tuple limits(order_.decided().base().end.index, logs_.floor_moves(), keep_after == Index());
  if (limits != batches_erased_for_) {
    if (!EraseBatches(Erasable(keep_after), out.write)) batches_erased_for_ = limits;
  } else if (swept_ < era.forgotten() && order_.decided().base().end.index >= Index(era.forgotten_index())) {
    if (resume_key_.empty()) sweeping_ = era.forgotten();
    if (now >= next_sweep_) {
      next_sweep_ = now + config_.heartbeat() / 10;
      if (!Sweep(sweeping_, out.write)) swept_ = sweeping_;
    }
    out.WakeBy(next_sweep_);
  }
  if (out.write.mutations.size() != mutations_before) last_write_ = writes_.next();
}

Frontier Eraser::Erasable(std::optional<Index> keep_after) const {
  const bool floor_is_within_cut = floor_.prefix().logs.empty() && keep_after != Index();
  if (!floor_is_within_cut) return order_.decided().base().frontier;
  Frontier erasable;
  for (const Position end : logs_.floor()) {
    if (IsOfFormat1(end.origin)) erasable.Advance(end);
  }
  return erasable;
}

// In causal order, so that within the cut too the bases always form a cursor that a peer can go on from.
bool Eraser::EraseBatches(const Frontier& through, Write& out) {
  Frontier bases;
  for (const auto& [origin, log] : logs_.all()) bases.Advance(Position{origin, log.base.seq});
  Replay replay(logs_, std::move(bases));
  replay.Aim(through);

  std::map<OriginId, LogMark> ends;
  BatchPtr batch = replay.Next();
  for (size_t steps = 0; batch && steps < config_.budgets.steps_per_turn; batch = replay.Next()) {
    const OriginId origin(batch->header().origin());
    steps += batch->header().runs_size();
    index_.UnindexEarlierRuns(batch->header(), out);
    ends[origin] = EndOf(*batch);
    replay.Pass({origin, ends[origin].seq});
  }
  for (const auto& [origin, end] : ends) {
    Reached(RarePath::kBatchesErased);
    logs_.Erase(origin, end, out);
  }
  return batch != nullptr;
}

// Runs go before refusals, since a refused run without its refusal would pass for a message.
bool Eraser::Sweep(uint64_t forgotten, Write& out) {
  // A key that is sent again takes the place of its old record, and the store may not show that yet.
  std::set<std::string, std::less<>> rewritten;
  logs_.batches().ForEachWrittenAfter(writes_.synced(), [&](const internal::BatchHeader& header) {
    ForEachNumberedRun(
        header, [&](std::string_view publisher, const NumberedRun& run) { rewritten.insert(RunKey(publisher, run)); });
  });

  const std::string from = resume_key_.empty() ? keys::Of(Kind::kRun) : std::exchange(resume_key_, {});
  const bool runs = from.starts_with(keys::Of(Kind::kRun));
  size_t steps = config_.budgets.steps_per_turn;
  store_.Scan(from.substr(0, 1), from, [&](std::string_view key, std::string_view value) {
    if (steps-- == 0) {
      resume_key_ = key;
      return false;
    }
    const uint64_t era = runs ? Decode<internal::RunRecord>(store_, key, value).era()
                              : Decode<internal::RefusedSpan>(store_, key, value).era();
    if (era < forgotten && !rewritten.contains(key)) out.Erase(std::string(key));
    return true;
  });
  if (resume_key_.empty() && runs) resume_key_ = keys::Of(Kind::kRefusal);
  return !resume_key_.empty();
}

}  // namespace epochcast::core
