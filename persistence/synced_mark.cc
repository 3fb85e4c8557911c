#include "persistence/synced_mark.h"

#include <fcntl.h>
#include <unistd.h>

#include <tuple>

namespace epochcast::persistence {
namespace {

struct Record {
  uint64_t sequence = 0;
  uint64_t complement = 0;
};

}  // namespace

absl::StatusOr<SyncedMark> SyncedMark::Open(const std::filesystem::path& store) {
  auto file = File::Open(store / "SYNCED", O_RDWR | O_CREAT);
  if (!file.ok()) return file.status();
  return SyncedMark(*std::move(file));
}

uint64_t SyncedMark::Read() const {
  Record record;
  const bool whole = pread(file_.descriptor(), &record, sizeof record, 0) == sizeof record;
  return whole && record.sequence == ~record.complement ? record.sequence : 0;
}

void SyncedMark::Write(uint64_t sequence) {
  const Record record{sequence, ~sequence};
  // If this fails, the mark before it is still true.
  std::ignore = pwrite(file_.descriptor(), &record, sizeof record, 0);
}

}  // namespace epochcast::persistence
