#include "tests/sim/world/backup.h"

#include "core/check.h"
#include "core/storage/restorer.h"
#include "core/storage/salvage.h"

namespace epochcast::sim {

Records Restore(const Records& store, uint64_t backup_id) {
  core::Restorer restorer;
  core::Write write;
  absl::Status status;
  store.Scan("", "", [&](std::string_view key, std::string_view value) {
    if (core::BelongsInBackup(key)) status.Update(restorer.Add(key, value, write));
    return true;
  });
  status.Update(restorer.Finish(backup_id, write));
  core::Check(status.ok(), ("a backup can be restored: " + status.ToString()).c_str());
  Records restored;
  restored.Apply(write);
  return restored;
}

Records RestoreFromStopped(Records store, uint64_t backup_id) {
  store.Apply(core::SalvageFrom(store).write);
  return Restore(store, backup_id);
}

}  // namespace epochcast::sim
