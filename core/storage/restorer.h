#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "core/broadcast/logs/frontier.h"
#include "core/order/prefix.h"
#include "core/storage/key_value.h"
#include "epochcast/internal/records.pb.h"

namespace epochcast::core {

// A backup has no store id, so that no two stores ever share one.
bool BelongsInBackup(std::string_view key);

// Turns the records of a backup into a store that is ready to found a cluster. It holds exactly what was ordered,
// and from a stopped node also what was salvaged.
class Restorer {
 public:
  // Takes each record, in key order, and adds what the new store needs of it to `out`.
  absl::Status Add(std::string_view key, std::string_view value, Write& out);

  // `backup_id` is not 0, and differs between backups.
  absl::Status Finish(uint64_t backup_id, Write& out);

 private:
  // Returns whether the record is well formed.
  bool Take(std::string_view key, std::string_view value, Write& out);

  internal::Founding founding_;
  Prefix ordered_;
  bool salvaged_ = false;
  Frontier kept_;
  uint64_t highest_ts_ = 0;
  uint64_t clock_lead_micros_ = 0;
};

}  // namespace epochcast::core
