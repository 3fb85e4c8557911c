#include "core/broadcast/logs/logs.h"

#include "core/check.h"
#include "core/coverage.h"
#include "core/storage/records.h"

namespace epochcast::core {

Logs::Logs(const Config& config, const KeyValueReader& store, const WriteSequence& writes)
    : config_(config), writes_(writes), batches_(store, config.budgets.cache_bytes) {
  LoadEach<internal::LogRecord>(store, keys::Kind::kLog, [&](std::string_view key, const internal::LogRecord& record) {
    const OriginId origin(keys::NumberIn(key));
    Log& log = Change(origin);
    log.base = LogMark::FromRecord(record.base());
    log.tip = LogMark::FromRecord(record.tip());
    erased_bytes_ += log.base.bytes;
    floor_.Advance(Position{origin, Seq(record.floor())});
    MarkSettled(origin, log, LogMark::FromRecord(record.settled()));
    MarkSynced(origin, log, log.tip, log.settled);
    if (log.base.seq > floor_[origin] || floor_[origin] > log.settled.seq || log.settled.seq > log.tip.seq) {
      store.Damaged("the record " + Quote(key) + " contradicts itself");
    }
  });
  unrecorded_.clear();
}

const Log& Logs::operator[](OriginId origin) const {
  static const Log kEmpty;
  const auto found = logs_.find(origin);
  return found == logs_.end() ? kEmpty : found->second;
}

Log& Logs::Change(OriginId origin) {
  changed_.insert(origin);
  return logs_[origin];
}

void Logs::Append(BatchPtr batch, Write& out) {
  const OriginId origin(batch->header().origin());
  Log& log = Change(origin);
  Check(Seq(batch->header().first_seq()) == log.tip.seq + 1, "a log has no holes");
  log.tip = EndOf(*batch);
  unrecorded_.insert(origin);
  if (log.committed > log.settled.seq) unsettled_.try_emplace(origin);
  batches_.Append(std::move(batch), writes_.next(), out);
}

void Logs::Commit(OriginId origin, Seq through) {
  if (through <= (*this)[origin].committed) return;
  logs_[origin].committed = through;
  unsettled_.try_emplace(origin);
}

bool Logs::Settle() {
  size_t steps = config_.budgets.steps_per_turn;
  // Settling one log may unblock another that was already tried.
  for (bool progress = true; std::exchange(progress, false);) {
    for (auto entry = unsettled_.begin(); entry != unsettled_.end();) {
      auto& [origin, next] = *entry;
      Log& log = logs_[origin];
      if (log.settled.seq >= std::min(log.committed, log.tip.seq)) {
        entry = unsettled_.erase(entry);
        continue;
      }
      if (!next) next = batches_.Peek({origin, log.settled.seq + 1});
      if (EndOf(*next).seq > log.committed || !DependenciesMet(next->header(), settled_)) {
        Reached(RarePath::kDeliveryAwaitedDependency);
        ++entry;
        continue;
      }
      if (steps-- == 0) return true;
      MarkSettled(origin, log, EndOf(*std::exchange(next, nullptr)));
      progress = true;
    }
  }
  return false;
}

Position Logs::Dependency(const internal::BatchHeader& header, int which) const {
  Position needed{OriginId(header.dependencies().origins(which)), Seq(header.dependencies().seqs(which))};
  for (const internal::Loss& loss : losses_) {
    if (OriginId(loss.origin()) == needed.origin && needed.seq <= Seq(loss.lost())) {
      needed.seq = std::min(needed.seq, Seq(loss.held()));
    }
  }
  return needed;
}

bool Logs::DependenciesMet(const internal::BatchHeader& header, const Frontier& frontier) const {
  for (int i = 0; i < header.dependencies().origins_size(); ++i) {
    if (!frontier.Covers(Dependency(header, i))) return false;
  }
  return true;
}

Frontier Logs::Lacking() const {
  Frontier lacking;
  for (const auto& [origin, next] : unsettled_) {
    for (int i = 0; next && i < next->header().dependencies().origins_size(); ++i) {
      const Position needed = Dependency(next->header(), i);
      if (needed.seq > (*this)[needed.origin].tip.seq) lacking.Advance(needed);
    }
  }
  return lacking;
}

void Logs::MarkSettled(OriginId origin, Log& log, const LogMark& end) {
  settled_bytes_ += end.bytes - log.settled.bytes;
  log.settled = end;
  log.committed = std::max(log.committed, end.seq);
  settled_.Advance(Position{origin, end.seq});
  newly_settled_.Advance(Position{origin, end.seq});
  changed_.insert(origin);
  unrecorded_.insert(origin);
}

void Logs::RaiseFloor(const Frontier& floor) {
  for (const Position end : floor) {
    if (floor_.Covers(end)) continue;
    Check(settled_.Covers(end), "only settled messages are dropped");
    floor_.Advance(end);
    unrecorded_.insert(end.origin);
    floor_unrecorded_ = true;
    ++floor_moves_;
  }
}

void Logs::Erase(OriginId origin, const LogMark& through, Write& out) {
  Log& log = Change(origin);
  Check(floor_[origin] >= through.seq, "readers lose a message before the disk does");
  batches_.Erase(origin, log.base.seq, through.seq, out);
  erased_bytes_ += through.bytes - log.base.bytes;
  log.base = through;
  unrecorded_.insert(origin);
}

void Logs::InstallBase(OriginId origin, const LogMark& base, Write& out) {
  if (base.seq <= (*this)[origin].base.seq) return;
  Log& log = Change(origin);
  if (log.tip.seq < base.seq) log.tip = base;
  if (log.settled.seq < base.seq) {
    MarkSettled(origin, log, base);
    unsettled_[origin] = nullptr;
  }
  floor_.Advance(Position{origin, base.seq});
  Erase(origin, base, out);
}

void Logs::Record(bool deliveries_wanted, Write& out) {
  if (out.empty() && !deliveries_wanted && !floor_unrecorded_) return;
  floor_unrecorded_ = false;
  for (const OriginId origin : std::exchange(unrecorded_, {})) {
    const Log& log = logs_[origin];
    internal::LogRecord record;
    log.base.ToRecord(*record.mutable_base());
    record.set_floor(floor_[origin].value());
    log.settled.ToRecord(*record.mutable_settled());
    log.tip.ToRecord(*record.mutable_tip());
    out.Put(keys::Of(keys::Kind::kLog, origin.value()), record.SerializeAsString());
    pending_.push_back({writes_.next(), origin, log.tip, log.settled});
  }
}

void Logs::OnSynced(WriteId id) {
  for (; !pending_.empty() && pending_.front().id <= id; pending_.pop_front()) {
    const PendingRecord& record = pending_.front();
    Log& log = logs_[record.origin];
    if (record.tip.seq != log.synced.seq) changed_.insert(record.origin);
    MarkSynced(record.origin, log, record.tip, record.settled);
  }
  batches_.OnSynced(id);
}

void Logs::MarkSynced(OriginId origin, Log& log, const LogMark& tip, const LogMark& delivered) {
  synced_bytes_ += tip.bytes - log.synced.bytes;
  log.synced = tip;
  delivered_bytes_ += delivered.bytes - std::exchange(log.delivered_bytes, delivered.bytes);
  delivered_.Advance(Position{origin, delivered.seq});
}

}  // namespace epochcast::core
