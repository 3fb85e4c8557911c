#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tests/sim/world/world.h"

namespace epochcast::sim {

struct SeedOptions {
  std::optional<int> nodes;  // By default the seed decides.
  bool changes = false;      // Every seed adds and removes members.
  bool disasters = false;    // Every seed has them, and not just some.
  Detail detail = Detail::kNone;
};

struct Outcome {
  std::string failure;  // Empty if every check held.
  uint64_t fingerprint = 0;
  Duration simulated{};
};

// Runs clients under faults, ends the faults, demands progress, and judges the history. That takes at least ten
// simulated seconds.
Outcome RunSeed(uint64_t seed, const SeedOptions& options = {});

}  // namespace epochcast::sim
