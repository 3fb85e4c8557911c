#include "core/storage/identity.h"

#include "core/broadcast/logs/run_index.h"
#include "core/storage/records.h"

namespace epochcast::core {
namespace {

using keys::Kind;

// A machine that was reverted with its memory goes on writing its log from an earlier place, and so may hold other
// messages there than its peers. Whatever part of the tail was acknowledged, they have too.
void DropOwnTail(const KeyValueReader& store, Write& out) {
  const OriginId origin(LoadNumber(store, Kind::kOwnOrigin));
  const std::string log_key = keys::Of(Kind::kLog, origin.value());
  auto log = Load<internal::LogRecord>(store, log_key);
  if (log.tip().seq() == log.settled().seq()) return;

  const Seq first(log.settled().seq() + 1);
  store.Scan(keys::Of(Kind::kHeader, origin.value()), keys::Of(Kind::kHeader, origin, first),
             [&](std::string_view key, std::string_view value) {
               Write index;
               IndexRuns(Decode<internal::BatchHeader>(store, key, value), index);
               for (Mutation& entry : index.mutations) out.Erase(std::move(entry.key));
               return true;
             });
  for (const Kind kind : {Kind::kHeader, Kind::kBody}) {
    out.EraseRange(keys::Of(kind, origin, first), keys::Of(kind, origin, Seq(log.tip().seq() + 1)));
  }
  *log.mutable_tip() = log.settled();
  out.Put(log_key, log.SerializeAsString());
}

}  // namespace

Write ForgetIdentity(const KeyValueReader& store) {
  Write write;
  for (const Lane lane : {Lane::kControl, Lane::kReplicate}) {
    const std::string key = keys::Of(keys::Kind::kRoster, lane);
    internal::RosterRecord fresh;
    // What it knew of its peers may be as stale as the rest, so that goes too.
    if (Load<internal::RosterRecord>(store, key).standing() != internal::STANDING_UNSPECIFIED) {
      fresh.set_standing(internal::STANDING_LEARNER);
    }
    write.Put(key, fresh.SerializeAsString());
  }
  DropOwnTail(store, write);
  write.Erase(keys::Of(keys::Kind::kOwnOrigin));
  return write;
}

}  // namespace epochcast::core
