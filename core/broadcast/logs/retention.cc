#include "core/broadcast/logs/retention.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/broadcast/logs/origins.h"
#include "core/broadcast/logs/replay.h"
#include "core/storage/records.h"

namespace epochcast::core {

using keys::Kind;

namespace {

// A node keeps at least its age limit, and at most about this fraction more.
constexpr int kStepsPerLimit = 16;
constexpr Duration kLongestStep = std::chrono::minutes(1);

void Put(const internal::Checkpoint& checkpoint, Write& out) {
  out.Put(keys::Of(Kind::kCheckpoint, checkpoint.bytes()), checkpoint.SerializeAsString());
}

// What format 1 stored, unless the floor is past it.
Frontier CutAbove(const Floor& floor, const DecidedLog& decided) {
  Frontier cut;
  const auto& logs = decided.prefix().logs;
  if (!floor.prefix().logs.empty() || logs.empty() || !IsOfFormat1(logs.begin()->first)) return cut;
  decided.Scan(floor.index(), [&](const EntryPtr& entry) {
    for (const internal::Step& step : entry->steps()) {
      if (entry->cut()) cut.Advance(EndOf(step));
    }
    return entry->steps().empty();
  });
  return cut;
}

// The cut is a single place in the order, so a node that copied it has no checkpoint inside. This makes one up, a step
// above the floor. Like all that is copied, it is as old as `next`.
std::optional<internal::Checkpoint> StepWithin(const Frontier& cut, const internal::Checkpoint& next, const Logs& logs,
                                               const Config& config) {
  if (logs.floor().Covers(cut)) return std::nullopt;
  const auto bytes_through = [&](Position end) {
    const LogMark& base = logs[end.origin].base;
    return end.seq <= base.seq ? base.bytes : EndOf(*logs.batches().Peek(end)).bytes;
  };
  uint64_t floor_bytes = 0;
  for (const Position end : logs.floor()) floor_bytes += bytes_through(end);

  Replay replay(logs, logs.floor());
  replay.Aim(cut);
  uint64_t bytes = floor_bytes;
  for (size_t steps = 0; steps < config.budgets.steps_per_turn; ++steps) {
    const BatchPtr batch = replay.Next();
    if (!batch) break;
    const OriginId origin(batch->header().origin());
    bytes += EndOf(*batch).bytes - bytes_through({origin, replay.at()[origin]});
    replay.Pass({origin, EndOf(*batch).seq});
    if (bytes - floor_bytes >= config.retention_step_bytes()) break;
  }
  if (replay.at() == logs.floor() || bytes >= next.bytes()) return std::nullopt;
  internal::Checkpoint step;
  *step.mutable_delivered() = replay.at().ToRecord();
  step.set_bytes(bytes);
  step.set_wall_micros(next.wall_micros());
  return step;
}

}  // namespace

void Retention::Step(Moment moment, NodeEffects& out) {
  Checkpoint(moment, out.write);
  for (size_t steps = 0; steps < config_.budgets.steps_per_turn; ++steps) {
    if (!oldest_ && moment.now >= next_look_) {
      oldest_ = LoadFirst<internal::Checkpoint>(store_, keys::Of(Kind::kCheckpoint),
                                                keys::Of(Kind::kCheckpoint, dropped_bytes_ + 1));
      if (!oldest_) next_look_ = moment.now + config_.heartbeat();
      if (oldest_ && oldest_->index() != 0) {
        if (auto step = StepWithin(CutAbove(floor_, decided_), *oldest_, logs_, config_)) {
          oldest_ = std::move(step);
          // That was a turn's work.
          return out.WakeBy(moment.now);
        }
      }
    }
    if (!oldest_ || !PassOldest(moment, out.write)) return;
    dropped_bytes_ = std::exchange(oldest_, std::nullopt)->bytes();
    out.write.Erase(keys::Of(Kind::kCheckpoint, dropped_bytes_));
  }
}

// Checkpoints are made with retention off too, so that it can be turned on later.
void Retention::Checkpoint(Moment moment, Write& out) {
  const Prefix& ordered = decided_.prefix();
  const uint64_t step_bytes = config_.retention_step_bytes();
  if (ordered.bytes == checkpointed_bytes_ || ordered.bytes <= floor_.prefix().bytes) return;
  if (ordered.bytes - checkpointed_bytes_ < step_bytes && moment.now < checkpointed_at_ + step_time()) return;
  const std::optional<ClusterClock::Reading> time = clock_.Read(moment);
  if (!time) return;

  const bool first_of_boot = std::exchange(checkpointed_bytes_, ordered.bytes) == 0;
  checkpointed_at_ = moment.now;
  // A restart must not make the same messages young again.
  if (std::string stored; first_of_boot && store_.Get(keys::Of(Kind::kCheckpoint, ordered.bytes), stored)) {
    if (internal::Checkpoint old; ParseRecord(stored, old) && old.index() != 0) return;
  }
  internal::Checkpoint checkpoint;
  checkpoint.set_index(ordered.end.index.value());
  checkpoint.set_bytes(ordered.bytes);
  checkpoint.set_wall_micros(time->latest);
  Put(checkpoint, out);
  dropped_bytes_ = std::min(dropped_bytes_, ordered.bytes - 1);
}

bool Retention::PassOldest(Moment moment, Write& out) {
  const Index index(oldest_->index());
  if (index) {
    if (index <= floor_.index() || decided_.prefix().InGap(index)) return true;
    if (index > decided_.end().index || !OldestHasExpired(moment, out)) return false;
    floor_.Raise(index, out);
    return true;
  }
  const Frontier delivered = Frontier::FromRecord(oldest_->delivered()).value_or(Frontier());
  if (logs_.floor().Covers(delivered)) return true;
  if (!decided_.prefix().frontier.Covers(delivered) || !OldestHasExpired(moment, out)) return false;
  floor_.RaiseWithinCut(delivered);
  return true;
}

bool Retention::OldestHasExpired(Moment moment, Write& out) {
  const uint64_t bytes = decided_.prefix().bytes;
  if (config_.retain_bytes && bytes - std::min(bytes, oldest_->bytes()) >= *config_.retain_bytes) return true;
  const std::optional<ClusterClock::Reading> time = config_.retain_age ? clock_.Read(moment) : std::nullopt;
  if (!time) return false;
  // A clock that was ahead when no third could outvote it would otherwise hold retention up for as long.
  if (Duration(oldest_->wall_micros() - time->latest) > kLongestStep) {
    oldest_->set_wall_micros(time->latest);
    Put(*oldest_, out);
  }
  return Duration(time->earliest - oldest_->wall_micros()) >= *config_.retain_age;
}

Duration Retention::step_time() const {
  return std::min(kLongestStep, config_.retain_age.value_or(Duration::max()) / kStepsPerLimit);
}

}  // namespace epochcast::core
