#pragma once

#include <chrono>
#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "core/time.h"

namespace epochcast::core {

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;

inline constexpr size_t kMaxPayloadBytes = 3 * kMiB;
inline constexpr size_t kMaxNameBytes = 255;  // A topic, key, publisher id or election name.
inline constexpr size_t kMaxValueBytes = 4 * kKiB;
inline constexpr size_t kMaxHeaderBytes = 8 * kKiB;
inline constexpr size_t kMaxRowsOfAKind = 10'000;  // Fences, or named cursors.
inline constexpr size_t kMaxTableBytes = 16 * kMiB;
inline constexpr size_t kMaxTopicFilters = 1000;
inline constexpr size_t kMaxStreams = 10'000;
inline constexpr size_t kMaxElections = 10'000;
inline constexpr size_t kMaxCandidates = 3 * kMaxElections;  // On one node. A move to the same node counts twice.
inline constexpr Duration kMinLease = std::chrono::milliseconds(100);
inline constexpr Duration kMaxLease = std::chrono::seconds(60);

// The largest is a page of batches, of which the last may hold a whole request of tiny messages.
inline constexpr size_t kMaxPeerMessageBytes = 32 * kMiB;

inline absl::Status CheckSize(const char* what, size_t bytes, size_t limit) {
  if (bytes <= limit) return absl::OkStatus();
  const std::string named = limit % kMiB == 0   ? absl::StrCat(limit / kMiB, " MiB")
                            : limit % kKiB == 0 ? absl::StrCat(limit / kKiB, " KiB")
                                                : absl::StrCat(limit, " bytes");
  return absl::InvalidArgumentError(absl::StrCat(what, " is ", bytes, " bytes, and the limit is ", named));
}

}  // namespace epochcast::core
