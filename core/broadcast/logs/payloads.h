#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

// A body is payloads back to back, each after its length. Nodes store and forward it without looking inside.
namespace epochcast::core {

static_assert(std::endian::native == std::endian::little, "lengths are stored as they lie in memory");

using PayloadLength = uint32_t;

inline void AppendPayload(std::string_view payload, std::string& body) {
  const auto length = static_cast<PayloadLength>(payload.size());
  body.append(reinterpret_cast<const char*>(&length), sizeof length);
  body.append(payload);
}

// Removes the first payload from a well-formed body.
inline std::string_view TakePayload(std::string_view& body) {
  PayloadLength length = 0;
  std::memcpy(&length, body.data(), sizeof length);
  const std::string_view payload = body.substr(sizeof length, length);
  body.remove_prefix(sizeof length + payload.size());
  return payload;
}

// Removes the first `count` payloads from a well-formed body, and returns them as a body.
inline std::string_view TakePayloads(std::string_view& body, uint64_t count) {
  const std::string_view whole = body;
  while (count-- > 0) TakePayload(body);
  return whole.substr(0, whole.size() - body.size());
}

// Nothing if the body is not well formed.
inline std::optional<uint64_t> CountPayloads(std::string_view body) {
  uint64_t count = 0;
  for (PayloadLength length = 0; !body.empty(); ++count) {
    if (body.size() < sizeof length) return std::nullopt;
    std::memcpy(&length, body.data(), sizeof length);
    if (body.size() - sizeof length < length) return std::nullopt;
    body.remove_prefix(sizeof length + length);
  }
  return count;
}

}  // namespace epochcast::core
