#include "core/storage/restorer.h"

#include <algorithm>

#include "core/epoch/old_leases.h"
#include "core/storage/records.h"
#include "core/storage/salvage.h"

namespace epochcast::core {

using keys::Kind;

namespace {

// Hands `use` the record in `value`, and returns whether there is one.
template <class Record, class Use>
bool With(std::string_view value, Use use) {
  Record record;
  if (!ParseRecord(value, record)) return false;
  use(record);
  return true;
}

}  // namespace

bool BelongsInBackup(std::string_view key) {
  const auto kind = static_cast<Kind>(key.front());
  return kind != Kind::kLabel && kind != Kind::kRoster && kind != Kind::kOwnOrigin && kind != Kind::kPromise &&
         kind != Kind::kAccepted && kind != Kind::kMembers;
}

absl::Status Restorer::Add(std::string_view key, std::string_view value, Write& out) {
  if (key == kSalvagedKey) {
    salvaged_ = true;
    return absl::OkStatus();
  }
  if (key.empty() || !Take(key, value, out)) return absl::DataLossError("the record " + Quote(key) + " is malformed");
  return absl::OkStatus();
}

bool Restorer::Take(std::string_view key, std::string_view value, Write& out) {
  const auto keep_if = [&](bool wanted) {
    if (wanted) out.Put(std::string(key), std::string(value));
    return true;
  };
  const auto note_ts = [&](uint64_t ts) { highest_ts_ = std::max(highest_ts_, ts); };

  switch (static_cast<Kind>(key.front())) {
    case Kind::kWaypoint:
      // The latest comes first.
      return keep_if(true) && With<internal::PrefixRecord>(value, [&](const auto& waypoint) {
               if (!ordered_.end.index) ordered_ = Prefix::FromRecord(waypoint);
             });
    case Kind::kEntry:
      return keep_if(true) && With<internal::OrderEntry>(value, [&](const auto& entry) {
               if (StartOf(entry) == ordered_.end && IsSound(entry)) ordered_.Extend(entry);
             });
    case Kind::kFounding:
      return With<internal::Founding>(value, [&](const auto& founding) {
        note_ts(founding.start_ts());
        clock_lead_micros_ = std::max(clock_lead_micros_, founding.clock_lead_micros());
        if (key == keys::Of(Kind::kFounding, Lane::kReplicate)) founding_ = founding;
      });
    case Kind::kEventualTs:
    case Kind::kForgottenTs:
      return With<internal::NumberRecord>(value, [&](const auto& number) { note_ts(number.value()); });
    case Kind::kElection:
      return With<internal::ElectionRecord>(value, [&](const auto& election) { note_ts(election.last_ts()); });
    case Kind::kLog:
      return With<internal::LogRecord>(value, [&](auto& log) {
        const OriginId origin(keys::NumberIn(key));
        // Where there is an order, exactly that is kept. A backup of format 1 keeps what was delivered.
        const LogMark& end = ordered_[origin].end;
        if (!salvaged_ && !ordered_.logs.empty() && end.seq >= Seq(log.floor())) end.ToRecord(*log.mutable_settled());
        kept_.Advance({origin, Seq(log.settled().seq())});
        *log.mutable_tip() = log.settled();
        out.Put(std::string(key), log.SerializeAsString());
      });
    case Kind::kRow:
    case Kind::kRefusal:
    case Kind::kOrderBase:
    case Kind::kOrderFloor:
    case Kind::kOldLeases:
    case Kind::kCheckpoint:
      return keep_if(true);
    case Kind::kRun: {
      const std::optional<keys::Run> run = keys::ParseRun(key);
      return run && With<internal::RunRecord>(value, [&](const auto& record) {
               keep_if(kept_.Covers({run->origin, Seq(record.first_seq())}));
             });
    }
    case Kind::kHeader:
    case Kind::kBody:
      return keep_if(kept_.Covers({OriginId(keys::NumberIn(key, 0)), Seq(keys::NumberIn(key, 1))}));
    default:
      return false;
  }
}

absl::Status Restorer::Finish(uint64_t backup_id, Write& out) {
  if (founding_.cluster_id() == 0) return absl::DataLossError("the backup names no cluster");
  internal::Founding next;
  next.set_backup_id(backup_id);
  // The order goes on above this too, and must leave a gap.
  next.set_start_ts(std::max(highest_ts_, ordered_.end.index.value() + 2));
  next.set_clock_lead_micros(clock_lead_micros_);
  *next.mutable_ancestors() = founding_.ancestors();
  internal::Founding::Ancestor& parent = *next.add_ancestors();
  parent.set_cluster_id(founding_.cluster_id());
  parent.set_kept_index(ordered_.end.index.value());
  *parent.mutable_kept() = kept_.ToRecord();
  for (const Lane lane : {Lane::kControl, Lane::kReplicate}) {
    out.Put(keys::Of(Kind::kFounding, lane), next.SerializeAsString());
  }
  OldLeases::Record(out);
  return absl::OkStatus();
}

}  // namespace epochcast::core
