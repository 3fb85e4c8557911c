#include "core/broadcast/logs/retention.h"

#include <algorithm>

#include "core/storage/records.h"

namespace epochcast::core {

using keys::Kind;

namespace {

// A node keeps at least its limit, and at most about this fraction more.
constexpr int kStepsPerLimit = 16;
constexpr Duration kLongestStep = std::chrono::minutes(1);

}  // namespace

void Retention::Step(Moment moment, NodeEffects& out) {
  Checkpoint(moment, out.write);
  if (!config_.retain_bytes && !config_.retain_age) return;

  for (size_t steps = 0; steps < config_.budgets.steps_per_turn; ++steps) {
    if (!oldest_ && moment.now >= next_look_) {
      oldest_ = LoadFirst<internal::Checkpoint>(store_, keys::Of(Kind::kCheckpoint),
                                                keys::Of(Kind::kCheckpoint, dropped_bytes_ + 1));
      if (!oldest_) next_look_ = moment.now + config_.heartbeat();
    }
    if (!oldest_ || !Expired(*oldest_, moment.wall_micros)) return;
    const std::optional<Frontier> floor = Frontier::FromRecord(oldest_->delivered());
    if (!floor || !logs_.delivered().Covers(*floor)) store_.Damaged("a checkpoint is ahead of the logs");
    logs_.RaiseFloor(*floor);
    dropped_bytes_ = oldest_->delivered_bytes();
    out.write.Erase(keys::Of(Kind::kCheckpoint, dropped_bytes_));
    oldest_.reset();
  }
}

// Checkpoints are made with retention off too, so that it can be turned on later.
void Retention::Checkpoint(Moment moment, Write& out) {
  const uint64_t step_bytes =
      std::min<uint64_t>(config_.budgets.checkpoint_bytes, config_.retain_bytes.value_or(UINT64_MAX) / kStepsPerLimit);
  const Duration step_time = std::min(kLongestStep, config_.retain_age.value_or(Duration::max()) / kStepsPerLimit);
  const uint64_t bytes = logs_.delivered_bytes();
  if (bytes == checkpointed_bytes_ ||
      (bytes - checkpointed_bytes_ < step_bytes && moment.now < checkpointed_at_ + step_time))
    return;

  Frontier changes;
  for (const Position end : logs_.delivered()) {
    if (!checkpointed_.Covers(end)) changes.Advance(end);
  }
  const bool first_of_boot = checkpointed_bytes_ == 0;
  checkpointed_ = logs_.delivered();
  checkpointed_bytes_ = bytes;
  checkpointed_at_ = moment.now;

  // A restart must not make the same messages young again.
  const std::string key = keys::Of(Kind::kCheckpoint, bytes);
  if (std::string stored; first_of_boot && store_.Get(key, stored)) return;
  internal::Checkpoint checkpoint;
  *checkpoint.mutable_delivered() = changes.ToRecord();
  checkpoint.set_delivered_bytes(bytes);
  checkpoint.set_wall_micros(moment.wall_micros);
  out.Put(key, checkpoint.SerializeAsString());
}

bool Retention::Expired(const internal::Checkpoint& checkpoint, int64_t wall_micros) const {
  return (config_.retain_bytes && logs_.delivered_bytes() - checkpoint.delivered_bytes() >= *config_.retain_bytes) ||
         (config_.retain_age && Duration(wall_micros - checkpoint.wall_micros()) >= *config_.retain_age);
}

}  // namespace epochcast::core
