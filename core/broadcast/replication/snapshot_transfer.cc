#include "core/broadcast/replication/snapshot_transfer.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/coverage.h"
#include "core/storage/records.h"

namespace epochcast::core {

using keys::Kind;

namespace {

constexpr std::array kKinds = {Kind::kRow, Kind::kRefusal, Kind::kRun};  // In the order of their keys.

using Bases = std::map<OriginId, LogMark>;

// The batches follow the entries off the disk, except within the cut.
Bases BasesOf(const Logs& logs, const DecidedLog& decided) {
  Bases bases;
  for (const auto& [origin, log] : logs.all()) {
    const LogMark& ordered = decided.base()[origin].end;
    if (ordered.seq || log.base.seq) bases[origin] = ordered.seq > log.base.seq ? ordered : log.base;
  }
  return bases;
}

bool Belongs(Kind kind, std::string_view key, std::string_view value, const Bases& bases, const KeyValueReader& store) {
  if (kind == Kind::kRow) return true;
  Position first{OriginId(keys::NumberIn(key)), Seq(keys::NumberIn(key, 1))};
  if (kind == Kind::kRun) {
    first = {keys::ParseRun(key).value_or(keys::Run()).origin,
             Seq(Decode<internal::RunRecord>(store, key, value).first_seq())};
  }
  const auto base = bases.find(first.origin);
  return base != bases.end() && first.seq <= base->second.seq;
}

bool IsWellFormed(const internal::TableRow& record) {
  if (keys::ParseRun(record.key())) return ParseRow<internal::RunRecord>(record.value()).has_value();
  return record.key().starts_with(keys::Of(Kind::kRefusal)) && ParseRow<internal::RefusedSpan>(record.value());
}

}  // namespace

bool CanServeSnapshot(const Logs& logs, const DecidedLog& decided) {
  return decided.base_is_synced() && std::ranges::all_of(logs.all(), [](const auto& entry) {
           return entry.second.base.seq <= entry.second.synced.seq;
         });
}

internal::SnapshotPart ServeSnapshot(const internal::SnapshotRequest& request, const Config& config, const Logs& logs,
                                     const DecidedLog& decided, const KeyValueReader& store) {
  const Bases bases = BasesOf(logs, decided);
  internal::SnapshotPart part;
  part.set_resume_key(request.resume_key());
  part.set_version(decided.base().end.checksum);
  for (const auto& [origin, mark] : bases) part.set_version(part.version() + mark.checksum);

  size_t records = 0;
  size_t bytes = 0;
  for (const Kind kind : kKinds) {
    if (request.resume_key() >= keys::Past(kind) || !part.next_key().empty()) continue;
    store.Scan(
        keys::Of(kind), std::max(request.resume_key(), keys::Of(kind)),
        [&](std::string_view key, std::string_view value) {
          if (records++ == kLightWorkPerStep * config.budgets.steps_per_turn || bytes >= config.budgets.page_bytes) {
            part.mutable_next_key()->assign(key);
          } else if (Belongs(kind, key, value, bases, store)) {
            internal::TableRow& record = *part.add_records();
            record.mutable_key()->assign(key);
            record.mutable_value()->assign(value);
            bytes += key.size() + value.size();
          }
          return part.next_key().empty();
        });
  }
  if (!part.next_key().empty()) return part;

  *part.mutable_base() = decided.base().ToRecord();
  for (const auto& [origin, mark] : bases) {
    internal::SnapshotPart::Base& base = *part.add_bases();
    base.set_origin(origin.value());
    mark.ToRecord(*base.mutable_mark());
  }
  return part;
}

bool SnapshotTransfer::Step(Slot source) {
  // A part that takes longer than a lease leaves the source heard, but not current.
  if (asked_in_ != 0 && (membership_.reaches() - membership_.current()).contains(source_)) return false;
  // A break in the link only pauses it. The version tells whether the source has moved on meanwhile.
  if (!source) {
    asked_in_ = 0;
    return false;
  }
  if (std::exchange(source_, source) != source) Restart();
  // The part comes with the echo of its request, however slow the link, so an echo without it shows a loss.
  return membership_.ReportOf(source).serial_echo >= asked_in_;
}

internal::SnapshotRequest SnapshotTransfer::Ask(uint64_t serial) {
  asked_in_ = serial;
  internal::SnapshotRequest request;
  request.set_resume_key(resume_key_);
  return request;
}

void SnapshotTransfer::OnPart(Slot from, const internal::SnapshotPart& part, NodeEffects& out) {
  if (from != source_ || asked_in_ == 0 || part.resume_key() != resume_key_) return;
  if (std::exchange(version_, part.version()) != part.version() && !resume_key_.empty()) return Restart();
  for (const internal::TableRow& record : part.records()) {
    if (record.key().starts_with(keys::Of(Kind::kRow))) {
      rows_[record.key().substr(1)] = record.value();
    } else if (IsWellFormed(record)) {
      // It is a fact about an ordered batch, so it does no harm if the transfer is never finished.
      out.write.Put(record.key(), record.value());
    }
  }
  resume_key_ = part.next_key();
  asked_in_ = 0;
  if (resume_key_.empty()) Install(from, part, out);
}

void SnapshotTransfer::Install(Slot from, const internal::SnapshotPart& last, NodeEffects& out) {
  Reached(RarePath::kSnapshotInstalled);
  for (const auto& base : last.bases()) {
    logs_.InstallBase(OriginId(base.origin()), LogMark::FromRecord(base.mark()), out.write);
  }
  Prefix base = Prefix::FromRecord(last.base());
  if (base.end.index > order_.decided().end().index && logs_.settled().Covers(base.frontier)) {
    order_.Install(std::move(base), rows_);
  }
  if (!out.write.empty() || order_.decided().written_in() == membership_.writes().next())
    installed_in_ = membership_.writes().next();
  Restart();
  out.Note(Notice::Level::kWarning,
           absl::StrCat("no member still keeps the messages that this node lacks: going on from the oldest that ",
                        membership_.config().NameOf(from), " has"));
}

void SnapshotTransfer::Restart() {
  resume_key_.clear();
  rows_.clear();
  asked_in_ = 0;
}

}  // namespace epochcast::core
