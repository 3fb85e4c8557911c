#include "persistence/backup_format.h"

#include <xxhash.h>

#include "absl/strings/str_cat.h"
#include "core/limits.h"
#include "core/storage/keys.h"
#include "core/storage/restorer.h"

namespace epochcast::persistence {
namespace {

constexpr std::string_view kMagic = "epochcast backup";
constexpr size_t kChunkBytes = core::kMiB;
// Far above any real record, so that a damaged length cannot take all memory.
constexpr size_t kMaxRecordBytes = 64 * core::kMiB;

struct Lengths {
  uint32_t key = 0;
  uint32_t value = 0;
};

// The value of the first record.
struct Opening {
  uint64_t format_version = 0;
  uint64_t backup_id = 0;
};

template <class T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
T Load(std::string_view bytes) {
  T value;
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

uint64_t Chain(uint64_t previous, std::string_view record) {
  return XXH3_64bits_withSeed(record.data(), record.size(), previous);
}

}  // namespace

BackupEncoder::BackupEncoder(const Database& database, uint64_t backup_id) : snapshot_(database) {
  Append(kMagic, BytesOf(Opening{core::keys::kFormatVersion, backup_id}));
}

std::string BackupEncoder::NextChunk() {
  while (!ended_ && pending_.size() < kChunkBytes) {
    std::string_view key;
    std::string_view value;
    ended_ = !snapshot_.Next(key, value);
    if (ended_ || core::BelongsInBackup(key)) Append(key, value);
  }
  std::string chunk = pending_.substr(0, kChunkBytes);
  pending_.erase(0, chunk.size());
  return chunk;
}

void BackupEncoder::Append(std::string_view key, std::string_view value) {
  const size_t start = pending_.size();
  const Lengths lengths{static_cast<uint32_t>(key.size()), static_cast<uint32_t>(value.size())};
  pending_.append(BytesOf(lengths)).append(key).append(value);
  checksum_ = Chain(checksum_, std::string_view(pending_).substr(start));
  pending_.append(BytesOf(checksum_));
}

absl::Status BackupDecoder::Add(std::string_view chunk, Visitor visit) {
  pending_.append(chunk);
  std::string_view rest = pending_;
  absl::Status status = TakeRecords(rest, visit);
  pending_.erase(0, pending_.size() - rest.size());
  return status;
}

absl::Status BackupDecoder::TakeRecords(std::string_view& bytes, Visitor visit) {
  const auto damaged = [this] { return absl::DataLossError(absl::StrCat("it is damaged at byte ", offset_)); };
  while (!ended_ && bytes.size() >= sizeof(Lengths)) {
    const auto lengths = Load<Lengths>(bytes);
    if (offset_ == 0 && lengths.key != kMagic.size()) return absl::DataLossError("it is not an epochcast backup");
    const size_t size = sizeof lengths + lengths.key + lengths.value;
    if (size > kMaxRecordBytes) return damaged();
    if (bytes.size() < size + sizeof checksum_) break;

    checksum_ = Chain(checksum_, bytes.substr(0, size));
    if (checksum_ != Load<uint64_t>(bytes.substr(size))) return damaged();
    const std::string_view key = bytes.substr(sizeof lengths, lengths.key);
    const std::string_view value = bytes.substr(sizeof lengths + lengths.key, lengths.value);
    if (absl::Status taken = OnRecord(key, value, visit); !taken.ok()) return taken;
    bytes.remove_prefix(size + sizeof checksum_);
    offset_ += size + sizeof checksum_;
  }
  return ended_ && !bytes.empty() ? damaged() : absl::OkStatus();
}

absl::Status BackupDecoder::OnRecord(std::string_view key, std::string_view value, Visitor visit) {
  if (offset_ > 0) {
    ended_ = key.empty();
    return ended_ ? absl::OkStatus() : visit(key, value);
  }
  if (key != kMagic || value.size() < sizeof(Opening)) return absl::DataLossError("it is not an epochcast backup");
  const auto opening = Load<Opening>(value);
  if (opening.format_version == 0 || opening.format_version > core::keys::kFormatVersion) {
    return absl::FailedPreconditionError(absl::StrCat("it has format version ", opening.format_version,
                                                      ", and this epochcast reads 1 to ", core::keys::kFormatVersion));
  }
  backup_id_ = opening.backup_id;
  return absl::OkStatus();
}

absl::Status BackupDecoder::Finish() const {
  if (ended_) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("it is incomplete: no end mark follows byte ", offset_));
}

}  // namespace epochcast::persistence
