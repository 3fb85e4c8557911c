#include "core/epoch/old_leases.h"

#include "core/limits.h"
#include "core/storage/records.h"

namespace epochcast::core {

void OldLeases::Record(Write& out) { PutNumber(keys::Kind::kOldLeases, 1, out); }

OldLeases::OldLeases(const KeyValueReader& store) : may_run_(LoadNumber(store, keys::Kind::kOldLeases) != 0) {}

void OldLeases::Inherit(Write& out) {
  may_run_ = true;
  Record(out);
}

Duration OldLeases::left(Instant now) const {
  if (!may_run_) return {};
  return over_at_ ? *over_at_ - now : kMaxLease;
}

void OldLeases::Step(Instant now, EpochEffects& out) {
  if (!may_run_) return;
  if (!over_at_) {
    over_at_ = now + kMaxLease;
    out.Note(Notice::Level::kInfo, "named elections wait 60s, for any lease from before the restore to run out");
  }
  if (now < *over_at_) return;
  may_run_ = false;
  out.write.Erase(keys::Of(keys::Kind::kOldLeases));
  out.Note(Notice::Level::kInfo, "named elections are open");
}

}  // namespace epochcast::core
