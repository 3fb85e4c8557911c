#pragma once

#include <string>

#include "absl/status/status.h"
#include "core/broadcast/publishing/fence.h"
#include "service/access/permit.h"
#include "service/lane.h"

namespace epochcast::service {

// Whether a fence is current tells who holds its election, so using one takes the right to watch that.
class FenceRight {
 public:
  // An empty fence needs no right. Nor does one that the core will refuse.
  absl::Status Check(const std::string& fence, Permit& permit, ReplicateLane& lane) {
    if (fence.empty() || !permit.restricted()) return absl::OkStatus();
    if (fence != last_fence_) {
      const core::ClusterId cluster = lane.Current().cluster();
      if (!cluster) return absl::UnavailableError(lane.node().options.name() + " has not joined its cluster yet");
      const auto parsed = core::ParseFence(fence, cluster);
      if (!parsed.ok()) return absl::OkStatus();
      last_fence_ = fence;
      its_election_ = parsed->election();
    }
    return permit.Check(Right::kWatch, its_election_);
  }

 private:
  std::string last_fence_;
  std::string its_election_;
};

}  // namespace epochcast::service
