#include "core/broadcast/logs/eraser.h"

#include <map>

#include "core/broadcast/logs/replay.h"
#include "core/broadcast/logs/run_index.h"
#include "core/coverage.h"
#include "core/storage/records.h"

namespace epochcast::core {
namespace {

constexpr Duration kPublisherMemory = std::chrono::hours(24);
constexpr Duration kFirstSweep = std::chrono::minutes(1);
constexpr Duration kSweepPeriod = std::chrono::hours(1);

}  // namespace

Eraser::Eraser(const Config& config, const KeyValueReader& store, const Roster& roster, Logs& logs, Instant now)
    : config_(config), store_(store), roster_(roster), logs_(logs), next_sweep_(now + kFirstSweep) {}

void Eraser::Step(Moment moment, NodeEffects& out) {
  // One step per sync leaves the disk to publishers.
  if (logs_.floor().empty() || moment.now < held_until_ || roster_.synced_write() < last_write_) return;
  const size_t mutations_before = out.write.mutations.size();
  if (erased_to_ != logs_.floor()) {
    if (!EraseBatches(out.write)) erased_to_ = logs_.floor();
  } else if (moment.now >= next_sweep_) {
    next_sweep_ =
        moment.now + (ForgetPublishers(moment.wall_micros, out.write) ? config_.heartbeat() / 10 : kSweepPeriod);
    out.WakeBy(next_sweep_);
  }
  if (out.write.mutations.size() != mutations_before) last_write_ = roster_.next_write();
}

bool Eraser::EraseBatches(Write& out) {
  Frontier bases;
  for (const auto& [origin, log] : logs_.all()) bases.Advance(Position{origin, log.base.seq});
  Replay replay(logs_.batches(), std::move(bases));
  replay.Aim(logs_.floor());

  std::map<OriginId, LogMark> ends;
  BatchPtr batch = replay.Next();
  for (size_t steps = 0; batch && steps < config_.budgets.steps_per_turn; batch = replay.Next()) {
    const OriginId origin(batch->header().origin());
    steps += batch->header().runs_size();
    UnindexEarlierRuns(batch->header(), out);
    ends[origin] = EndOf(*batch);
    replay.Pass({origin, ends[origin].seq});
  }
  for (const auto& [origin, end] : ends) {
    Reached(RarePath::kBatchesErased);
    logs_.Erase(origin, end, out);
  }
  return batch != nullptr;
}

// A publisher goes once all its runs are erased and a day old. By then no client is still retrying them.
bool Eraser::ForgetPublishers(int64_t wall_micros, Write& out) {
  const auto finish_publisher = [&] {
    for (std::string& key : std::exchange(publisher_keys_, {})) out.Erase(std::move(key));
    forgettable_ = true;
  };
  const std::string prefix = keys::Of(keys::Kind::kRun);
  const std::string from = resume_key_.empty() ? prefix : std::exchange(resume_key_, {});
  size_t steps = config_.budgets.steps_per_turn;
  store_.Scan(prefix, from, [&](std::string_view key, std::string_view value) {
    if (steps-- == 0) {
      resume_key_ = key;
      return false;
    }
    const std::optional<keys::Run> run = keys::ParseRun(key);
    if (!run) return true;
    if (run->publisher != publisher_) finish_publisher();
    publisher_ = run->publisher;
    const auto record = Decode<internal::RunRecord>(store_, key, value);
    forgettable_ &= Seq(record.first_seq()) <= logs_[run->origin].base.seq &&
                    Duration(wall_micros - record.wall_micros()) >= kPublisherMemory;
    forgettable_ ? publisher_keys_.push_back(std::string(key)) : publisher_keys_.clear();
    return true;
  });
  if (resume_key_.empty()) finish_publisher();
  return !resume_key_.empty();
}

}  // namespace epochcast::core
