#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "core/config.h"
#include "core/ids.h"
#include "epochcast/internal/peer.pb.h"

// What opens a link. Whether the store and boot behind it count is decided for each message, from its envelope.
namespace epochcast::core {

inline constexpr uint32_t kWireVersion = 2;

internal::Hello MakeHello(const Config& config, ClusterId cluster, Slot to);

// The sender's slot, or FAILED_PRECONDITION with what does not match. `cluster` is 0 before founding.
absl::StatusOr<Slot> CheckHello(const Config& config, ClusterId cluster, const internal::Hello& hello);

}  // namespace epochcast::core
