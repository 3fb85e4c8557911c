#include "core/storage/migration.h"

#include <algorithm>

#include "core/epoch/epoch_change.h"
#include "core/membership/member_list.h"
#include "core/storage/records.h"

namespace epochcast::core {

using keys::Kind;

Write MigrateFromFormat1(const KeyValueReader& store, const Configuration& members, Slot self, int64_t wall_micros) {
  Write write;
  for (const Lane lane : {Lane::kControl, Lane::kReplicate}) {
    const auto founding = Load<internal::Founding>(store, keys::Of(Kind::kFounding, lane));
    if (founding.cluster_id() != 0) StoreMembers(members, lane, write);
  }
  // A log is of one format throughout, so that the order's first entry can name the old ones without reading them.
  write.Erase(keys::Of(Kind::kOwnOrigin));
  // Format 1 told a timestamp's leader by the number of members, and a member that was cut off may have raised the
  // eventual ones unseen. But each is far below the time in microseconds.
  if (const uint64_t ts = LoadNumber(store, Kind::kEventualTs); ts != 0) {
    const EpochTs above(std::max<uint64_t>(ts, std::max<int64_t>(wall_micros, 0)));
    PutNumber(Kind::kEventualTs, TsAbove(above, self).value(), write);
  }
  // An election refuses only a timestamp below its last, which is safe while each has one owner. These have none.
  const auto unowned = [](uint64_t ts) { return (ts + kTsModulus - 1) / kTsModulus * kTsModulus; };
  PutNumber(Kind::kForgottenTs, unowned(LoadNumber(store, Kind::kForgottenTs)), write);
  LoadEach<internal::ElectionRecord>(store, Kind::kElection,
                                     [&](std::string_view key, internal::ElectionRecord record) {
                                       record.set_last_ts(unowned(record.last_ts()));
                                       write.Put(std::string(key), record.SerializeAsString());
                                     });
  return write;
}

}  // namespace epochcast::core
