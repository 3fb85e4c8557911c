#include "persistence/torn_write.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "persistence/database.h"
#include "persistence/file.h"
#include <isa-l/crc.h>

namespace epochcast::persistence {
namespace {

// Both files are in RocksDB's log format: a write is a run of fragments, none of which crosses a block. A fragment's
// header is a checksum in 4 bytes, a length in 2 and a type in 1.
constexpr size_t kBlockBytes = 32768;
constexpr size_t kHeaderBytes = 7;
constexpr size_t kSectorBytes = 512;
enum Type : uint8_t { kWhole = 1, kFirst = 2, kMiddle = 3 };

class Log {
 public:
  explicit Log(std::string_view bytes) : bytes_(bytes) {
    while (IsIntact(broken_at_)) {
      const size_t end = EndOf(broken_at_);
      if (TypeOf(broken_at_) != kFirst && TypeOf(broken_at_) != kMiddle) whole_bytes_ = end;
      broken_at_ = LeftInBlock(end) < kHeaderBytes ? end + LeftInBlock(end) : end;
    }
  }

  // The length of the writes before the first broken fragment.
  size_t whole_bytes() const { return whole_bytes_; }

  bool BreaksAtZeros() const {
    if (broken_at_ + kHeaderBytes > bytes_.size()) return false;
    const size_t end = std::min(EndOf(broken_at_), bytes_.size());
    for (size_t sector = broken_at_ - broken_at_ % kSectorBytes; sector < end; sector += kSectorBytes) {
      const size_t from = std::max(sector, whole_bytes_);
      if (bytes_.substr(from, sector + kSectorBytes - from).find_first_not_of('\0') == std::string::npos) return true;
    }
    return false;
  }

  bool HasALaterWrite() const {
    for (size_t at = broken_at_ + 1; at + kHeaderBytes <= bytes_.size(); ++at) {
      if ((TypeOf(at) == kWhole || TypeOf(at) == kFirst) && IsIntact(at)) return true;
    }
    return false;
  }

 private:
  static size_t LeftInBlock(size_t at) { return kBlockBytes - at % kBlockBytes; }

  uint32_t Number(size_t at, size_t size) const {
    uint32_t number = 0;
    while (size-- > 0) number = number << 8 | static_cast<uint8_t>(bytes_[at + size]);
    return number;
  }
  uint32_t TypeOf(size_t at) const { return Number(at + 6, 1); }
  size_t EndOf(size_t at) const { return at + kHeaderBytes + Number(at + 4, 2); }

  bool IsIntact(size_t at) const {
    if (at + kHeaderBytes > bytes_.size() || EndOf(at) > std::min(bytes_.size(), at + LeftInBlock(at))) return false;
    auto* checked = reinterpret_cast<unsigned char*>(const_cast<char*>(&bytes_[at + 6]));
    const uint32_t crc = ~crc32_iscsi(checked, static_cast<int>(EndOf(at) - at - 6), ~0U);
    return std::rotr(crc, 15) + 0xa282ead8U == Number(at, 4);
  }

  std::string_view bytes_;
  size_t broken_at_ = 0;
  size_t whole_bytes_ = 0;
};

absl::Status DropTornWrite(const std::filesystem::directory_entry& entry, const std::filesystem::path& store) {
  auto file = File::Open(entry, O_RDWR);
  if (!file.ok()) return file.status();
  const off_t size = lseek(file->descriptor(), 0, SEEK_END);
  if (size < 0 || lseek(file->descriptor(), 0, SEEK_SET) != 0) return absl::ErrnoToStatus(errno, entry.path().string());
  const absl::StatusOr<std::string> bytes = file->Read(size);
  if (!bytes.ok()) return bytes.status();

  const Log log(*bytes);
  if (!log.BreaksAtZeros()) return absl::OkStatus();
  if (log.HasALaterWrite()) {
    return DamageIn(
        store, absl::StrCat("the file ", entry.path().filename().string(), " has zeros in place of synced writes"));
  }
  if (ftruncate(file->descriptor(), static_cast<off_t>(log.whole_bytes())) != 0) {
    return absl::ErrnoToStatus(errno, absl::StrCat("cannot cut a torn write off ", entry.path().string()));
  }
  return file->Sync();
}

}  // namespace

absl::Status DropTornWrites(const std::filesystem::path& files, const std::filesystem::path& store) {
  std::map<uint64_t, std::filesystem::directory_entry> logs;
  std::map<uint64_t, std::filesystem::directory_entry> manifests;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(files, ignored)) {
    const std::string name = entry.path().filename();
    absl::string_view digits = name;
    const bool is_log = absl::ConsumeSuffix(&digits, ".log");
    if (!is_log && !absl::ConsumePrefix(&digits, "MANIFEST-")) continue;
    if (uint64_t number = 0; absl::SimpleAtoi(digits, &number)) (is_log ? logs : manifests)[number] = entry;
  }
  // Only the newest of each kind was being written.
  absl::Status status;
  for (const auto* kind : {&logs, &manifests}) {
    if (status.ok() && !kind->empty()) status = DropTornWrite(kind->rbegin()->second, store);
  }
  return status;
}

}  // namespace epochcast::persistence
