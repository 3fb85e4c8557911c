#pragma once

#include "tests/sim/world/cluster.h"

namespace epochcast::sim {

// Strikes a cluster with more than it can bear, a few times over, and recovers it by the manual. It fails the world if
// a promise that holds even then is broken.
void RunDrill(World& world, ClusterOptions options);

}  // namespace epochcast::sim
