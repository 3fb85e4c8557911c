#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/order/order.h"

namespace epochcast::core {

std::string FormatFence(ClusterId cluster, const std::string& election, const internal::FenceRow& row);

// INVALID_ARGUMENT if it is no fence, and ABORTED if it is another cluster's.
absl::StatusOr<internal::FenceText> ParseFence(std::string_view text, ClusterId cluster);

// What a message or a command under this fence carries: the index at which it was raised, or one that no fence has.
// Nothing while the order may yet bring it, which a `round` rules out. So what is refused once is always refused.
std::optional<uint64_t> ResolveFence(const internal::FenceText& fence, const Order& order,
                                     const CatchUpRounds::Ticket& round);

absl::Status FencedOut();

}  // namespace epochcast::core
