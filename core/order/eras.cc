#include "core/order/eras.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/coverage.h"

namespace epochcast::core {
namespace {

constexpr int kErasPerMemory = 24;
// A copy is ordered before it is stale, and so is a second copy that was sealed without knowledge of it.
constexpr uint64_t kErasUntilLastCopy = 2 * kErasUntilStale - 1;
// Leaving a start out only puts forgetting off until the next.
constexpr int kMostStarts = 128;

void Thin(google::protobuf::RepeatedPtrField<internal::EraStarts::Start>& starts) {
  if (starts.size() < kMostStarts) return;
  for (int i = kMostStarts / 2; i > 0; i -= 2) starts.DeleteSubrange(i, 1);
}

}  // namespace

bool Eras::Due(Index floor, Moment moment) {
  const Prefix& decided = log_.decided().prefix();
  if (round_ && planned_.era().number() != decided.era.number() + 1) round_.reset();
  if (!round_ && moment.now >= next_look_) {
    next_look_ = moment.now + config_.lease;
    if (std::optional<internal::OrderEntry> entry = Plan(floor, moment)) {
      planned_ = std::move(*entry);
      round_ = rounds_.Start();
    }
  }
  return round_ && round_->reached() && decided.frontier.Covers(*round_->reached());
}

internal::OrderEntry Eras::Begin() {
  round_.reset();
  // The era starts here, and more may have been ordered during the round.
  internal::EraStarts record = *ParseRow<internal::EraStarts>(planned_.rows(0).value());
  record.mutable_starts()->rbegin()->set_index(log_.decided().prefix().last_message.index.value());
  planned_.mutable_rows(0)->set_value(record.SerializeAsString());
  return std::move(planned_);
}

// A member that is only restarting may be the one that keeps the most.
Index Eras::FloorOfTheAbsent(Duration memory, ClusterClock::Reading time) {
  Index floor(std::numeric_limits<uint64_t>::max());
  for (const Slot peer : config_.peers()) {
    std::optional<int64_t>& since = absent_since_[peer];
    since = membership_.current().contains(peer) ? std::nullopt
                                                 : std::optional(std::min(since.value_or(time.latest), time.latest));
    if (since && Duration(time.earliest - *since) < memory) floor = std::min(floor, Index(reports_[peer].floor()));
  }
  return floor;
}

std::optional<internal::OrderEntry> Eras::Plan(Index floor, Moment moment) {
  Duration memory = config_.key_memory;
  for (const Slot peer : membership_.current()) {
    floor = std::min(floor, Index(reports_[peer].floor()));
    memory = std::max(memory, Duration(reports_[peer].key_memory_micros()));
  }
  const Prefix& decided = log_.decided().prefix();
  const std::optional<ClusterClock::Reading> time = clock_.Read(moment);
  if (!time || !floor || decided.last_message_era < decided.era.forgotten()) return std::nullopt;

  floor = std::min(floor, FloorOfTheAbsent(memory, *time));
  auto record = log_.table().Find<internal::EraStarts>(RowKind::kEraStarts).value_or(internal::EraStarts());
  auto& starts = *record.mutable_starts();
  const auto age_of = [&](const auto& start) { return Duration(time->earliest - start.wall_micros()); };
  const bool stamped_ahead =
      !starts.empty() && Duration(starts.rbegin()->wall_micros() - time->latest) > memory / kErasPerMemory;
  if (!starts.empty() && !stamped_ahead && age_of(*starts.rbegin()) < memory / kErasPerMemory) return std::nullopt;

  internal::OrderEntry entry;
  internal::Era& era = *entry.mutable_era() = decided.era;
  era.set_number(era.number() + 1);
  for (; !starts.empty() && Index(starts[0].index()) <= floor && age_of(starts[0]) >= memory;
       starts.DeleteSubrange(0, 1)) {
    if (starts[0].era() < kErasUntilLastCopy) continue;
    era.set_forgotten(starts[0].era() - kErasUntilLastCopy + 1);
    era.set_forgotten_index(starts[0].index());
  }
  const bool forgets = era.forgotten() != decided.era.forgotten();
  // An idle cluster rests once its last message has had the eras that it takes to be forgotten.
  if (!forgets && !stamped_ahead && decided.era.number() >= decided.last_message_era + kErasUntilLastCopy)
    return std::nullopt;
  if (forgets) Reached(RarePath::kErasForgotten);

  for (auto& start : starts) start.set_wall_micros(std::min(start.wall_micros(), time->latest));
  Thin(starts);
  internal::EraStarts::Start& start = *starts.Add();
  start.set_era(era.number());
  start.set_wall_micros(time->latest);
  internal::TableRow& row = *entry.add_rows();
  row.set_key(RowKey(RowKind::kEraStarts));
  row.set_value(record.SerializeAsString());
  return entry;
}

}  // namespace epochcast::core
