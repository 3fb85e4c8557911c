#include "core/storage/keys.h"

namespace epochcast::core::keys {
namespace {

constexpr size_t kNumberBytes = sizeof(uint64_t);

void AppendNumber(uint64_t number, std::string& key) {
  for (int shift = 56; shift >= 0; shift -= 8) key.push_back(static_cast<char>(number >> shift));
}

uint64_t NumberAt(std::string_view key, size_t offset) {
  if (key.size() < offset + kNumberBytes) return 0;
  uint64_t number = 0;
  for (const char byte : key.substr(offset, kNumberBytes)) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

}  // namespace

std::string Of(Kind kind, uint64_t number) {
  std::string key = Of(kind);
  AppendNumber(number, key);
  return key;
}

std::string Of(Kind kind, OriginId origin, Seq last) {
  std::string key = Of(kind, origin.value());
  AppendNumber(last.value(), key);
  return key;
}

std::string Of(const Run& run) {
  std::string key = Of(Kind::kRun, run.publisher);
  AppendNumber(run.origin.value(), key);
  AppendNumber(run.last_number, key);
  return key;
}

std::optional<Run> ParseRun(std::string_view key) {
  constexpr size_t kOriginAt = 1 + kPublisherBytes;
  if (key.size() != kOriginAt + 2 * kNumberBytes || key[0] != static_cast<char>(Kind::kRun)) return std::nullopt;
  return Run{key.substr(1, kPublisherBytes), OriginId(NumberAt(key, kOriginAt)),
             NumberAt(key, kOriginAt + kNumberBytes)};
}

uint64_t NumberIn(std::string_view key, size_t index) { return NumberAt(key, 1 + index * kNumberBytes); }

}  // namespace epochcast::core::keys
