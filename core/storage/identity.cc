#include "core/storage/identity.h"

#include "core/storage/records.h"

namespace epochcast::core {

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
  write.Erase(keys::Of(keys::Kind::kOwnOrigin));
  return write;
}

}  // namespace epochcast::core
