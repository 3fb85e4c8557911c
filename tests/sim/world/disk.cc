#include "tests/sim/world/disk.h"

#include "core/check.h"

namespace epochcast::sim {

void Records::Damaged(const std::string& what) const {
  core::Check(false, ("a sound store seems damaged: " + what).c_str());
  std::abort();
}

Disk::Disk(World& world, Traits traits, std::function<void(core::Lane, core::WriteId)> on_synced)
    : world_(world),
      traits_(traits),
      on_synced_(std::move(on_synced)),
      queues_{Queue{.done = Timer(world, [this] { FinishSync(core::Lane::kControl); })},
              Queue{.done = Timer(world, [this] { FinishSync(core::Lane::kReplicate); })}} {}

Records Disk::Snapshot() const {
  Records records = synced_;
  for (const Queue& queue : queues_) {
    for (const core::Write& write : queue.waiting) records.Apply(write);
  }
  return records;
}

void Disk::Submit(core::Lane lane, core::Write write) {
  if (traits_.shows_unsynced) latest_.Apply(write);
  Queue& queue = queues_[Index(lane)];
  ++queue.writes;
  queue.waiting.push_back(std::move(write));
  if (queue.syncing == 0) BeginSync(queue);
}

void Disk::Stall(Duration span) {
  stalled_until_ = world_.now() + span;
  for (Queue& queue : queues_) BeginSync(queue);
}

void Disk::Crash(Unsynced unsynced) {
  for (Queue& queue : queues_) {
    if (unsynced == Unsynced::kKept) Persist(queue, queue.waiting.size());
    if (unsynced == Unsynced::kAnyPrefix) Persist(queue, world_.random().Below(queue.waiting.size() + 1));
    queue.waiting.clear();
    BeginSync(queue);
  }
  Replace(synced_);
}

void Disk::Replace(const Records& records) {
  synced_ = records;
  if (traits_.shows_unsynced) latest_ = records;
}

void Disk::BeginSync(Queue& queue) {
  queue.syncing = queue.waiting.size();
  if (queue.syncing == 0) return queue.done.Set(Time::max());
  queue.done.Set(std::max(world_.now(), stalled_until_) + world_.random().Spread(50us, traits_.slowest_sync));
}

void Disk::FinishSync(core::Lane lane) {
  Queue& queue = queues_[Index(lane)];
  const core::WriteId last = queue.waiting[queue.syncing - 1].id;
  Persist(queue, queue.syncing);
  BeginSync(queue);
  on_synced_(lane, last);
}

void Disk::Persist(Queue& queue, size_t count) {
  for (; count > 0; --count, queue.waiting.pop_front()) {
    synced_.Apply(queue.waiting.front());
    for (const core::Mutation& mutation : queue.waiting.front().mutations) {
      if (mutation.kind != core::Mutation::Kind::kPut) continue;
      ++puts_.at(mutation.key[0]);
      if (mutation.key[0] == static_cast<char>(core::keys::Kind::kBody)) {
        ever_held_.Advance(core::Position{core::OriginId(core::keys::NumberIn(mutation.key, 0)),
                                          core::Seq(core::keys::NumberIn(mutation.key, 1))});
      } else if (mutation.key[0] == static_cast<char>(core::keys::Kind::kLog)) {
        // A snapshot stands in for what every member has dropped.
        const uint64_t base = synced_.Read<internal::LogRecord>(mutation.key).base().seq();
        ever_held_.Advance(core::Position{core::OriginId(core::keys::NumberIn(mutation.key)), core::Seq(base)});
      }
    }
  }
}

}  // namespace epochcast::sim
