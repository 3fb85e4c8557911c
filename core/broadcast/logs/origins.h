#pragma once

#include <cstdint>

#include "core/ids.h"

namespace epochcast::core {

// Marks the logs that began under format 2. Ids stay below 2^53, so they fit a double exactly, and so any JSON reader.
inline constexpr uint64_t kFormat2OriginBit = uint64_t{1} << 52;

// Random, since a counter could be lost with the disk.
inline OriginId MintOrigin(BootId boot, Slot self) {
  return OriginId(kFormat2OriginBit | ((boot.value() << 4 | self.value()) & (kFormat2OriginBit - 1)));
}

inline bool IsOfFormat1(OriginId origin) { return origin.value() < kFormat2OriginBit; }

}  // namespace epochcast::core
