#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/ids.h"

// The key of every stored record. A key's first byte is its kind, and numbers in it are big-endian so that they sort.
namespace epochcast::core {

// The two halves of a node. Each has its own thread, links, writes and standing.
enum class Lane : char { kControl = 'c', kReplicate = 'r' };

namespace keys {

inline constexpr uint32_t kFormatVersion = 2;

// A restore reads the records in this order, and so knows what was ordered before it meets a batch.
enum class Kind : char {
  kWaypoint = '0',     // + the complement of an index: PrefixRecord
  kEntry = '1',        // + last index: OrderEntry
  kRow = '2',          // + row key: the row's value
  kRefusal = '3',      // + origin + last seq: RefusedSpan
  kOrderBase = '4',    // NumberRecord
  kOrderFloor = '5',   // NumberRecord
  kPromise = '6',      // NumberRecord
  kAccepted = '7',     // AcceptedRecord
  kLabel = 'A',        // StoreLabel
  kRoster = 'B',       // + lane: RosterRecord
  kFounding = 'C',     // + lane: Founding
  kEventualTs = 'D',   // NumberRecord
  kForgottenTs = 'E',  // NumberRecord
  kElection = 'F',     // + name: ElectionRecord
  kOwnOrigin = 'G',    // NumberRecord
  kLog = 'H',          // + origin: LogRecord
  kCheckpoint = 'I',   // + bytes: Checkpoint
  kRun = 'J',          // + publisher + origin + last number: RunRecord
  kHeader = 'K',       // + origin + last seq: BatchHeader
  kBody = 'L',         // + origin + last seq: the body as it is
  kOldLeases = 'M',    // NumberRecord
  kMembers = 'N',      // + lane: MembersRecord
};

// A publisher is a 16-byte digest of its id or key, and then 8 bytes: for a key, a digest of topic and payload.
inline constexpr size_t kPublisherNameBytes = 16;
inline constexpr size_t kPublisherBytes = kPublisherNameBytes + 8;
// Every lookup of runs scans a prefix at least this long, so a filter on it answers most without a read.
inline constexpr size_t kRunPrefixBytes = 1 + kPublisherNameBytes;

inline std::string Of(Kind kind) { return {static_cast<char>(kind)}; }
// The first key after all of a kind.
inline std::string Past(Kind kind) { return {static_cast<char>(static_cast<char>(kind) + 1)}; }
inline std::string Of(Kind kind, Lane lane) { return {static_cast<char>(kind), static_cast<char>(lane)}; }
inline std::string Of(Kind kind, std::string_view name) { return Of(kind).append(name); }
std::string Of(Kind kind, uint64_t number);
std::string Of(Kind kind, OriginId origin, Seq last);

struct Run {
  std::string_view publisher;
  OriginId origin;
  uint64_t last_number = 0;
};
std::string Of(const Run& run);
std::optional<Run> ParseRun(std::string_view key);

// The `index`th number after the kind, or 0 if the key is too short.
uint64_t NumberIn(std::string_view key, size_t index = 0);

}  // namespace keys
}  // namespace epochcast::core
