#pragma once

#include "tests/sim/world/cluster.h"

namespace epochcast::sim {

// The faults that a holder must outlive (E6), as long as they strike one node at a time.
enum class LoneFault { kStop, kKill, kPowerCut, kFreeze, kCutOff, kDeafen, kMute, kStallCalls, kWipe };

inline constexpr LoneFault kLoneFaults[] = {LoneFault::kStop,   LoneFault::kKill,       LoneFault::kPowerCut,
                                            LoneFault::kFreeze, LoneFault::kCutOff,     LoneFault::kDeafen,
                                            LoneFault::kMute,   LoneFault::kStallCalls, LoneFault::kWipe};

// Runs the world while the fault lasts for about `span`, and then ends it.
void StrikeAlone(Cluster& cluster, Node& victim, LoneFault fault, Duration span);

}  // namespace epochcast::sim
