#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "core/config.h"
#include "core/ids.h"
#include "epochcast/internal/peer.pb.h"

// What opens a link. Whether the store and boot behind it count is decided for each message, from its envelope.
namespace epochcast::core {

inline constexpr uint32_t kWireVersion = 2;

internal::Hello MakeHello(const Config& config, ClusterId cluster, const std::string& to);

// FAILED_PRECONDITION with what does not match. `cluster` is 0 before founding. A node of the same cluster passes even
// if it is not known as a member, since one of the two then has the configuration to tell the other.
absl::Status CheckHello(const Config& config, ClusterId cluster, const internal::Hello& hello);
// One of its refusals, which tells nothing about the cluster.
absl::Status NotAMember(const Config& config, const std::string& sender);

// FAILED_PRECONDITION unless the node at `address`, which has answered `question` with `hello`, can be added.
absl::Status CheckNewcomer(const internal::Hello& question, const std::string& address, const internal::Hello& hello);

}  // namespace epochcast::core
