#include "core/broadcast/reading/token_text.h"

#include <xxhash.h>

#include <cstdint>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "core/storage/records.h"

namespace epochcast::core {
namespace {

using Checksum = uint32_t;

Checksum ChecksumOf(char kind, std::string_view record) {
  return static_cast<Checksum>(XXH3_64bits_withSeed(record.data(), record.size(), kind));
}

}  // namespace

std::string EncodeText(char kind, char version, const google::protobuf::MessageLite& record) {
  std::string bytes = record.SerializeAsString();
  const Checksum checksum = ChecksumOf(kind, bytes);
  bytes.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  return std::string{kind, version} + absl::WebSafeBase64Escape(bytes);
}

bool DecodeText(char kind, std::string_view encoded, google::protobuf::MessageLite& record) {
  std::string bytes;
  Checksum checksum = 0;
  if (!absl::WebSafeBase64Unescape(ToAbsl(encoded), &bytes) || bytes.size() < sizeof checksum) return false;
  const std::string_view fields(bytes.data(), bytes.size() - sizeof checksum);
  std::memcpy(&checksum, bytes.data() + fields.size(), sizeof checksum);
  return checksum == ChecksumOf(kind, fields) && ParseRecord(fields, record);
}

std::string_view Stripped(std::string_view text) {
  const absl::string_view stripped = absl::StripAsciiWhitespace(ToAbsl(text));
  return {stripped.data(), stripped.size()};
}

}  // namespace epochcast::core
