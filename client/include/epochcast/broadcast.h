#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace epochcast {

inline constexpr size_t kMaxPayloadSize = size_t{3} << 20;

// By name. Names and values are UTF-8, at most 8 KiB in all, and no name is empty.
using Headers = std::map<std::string, std::string>;

struct BroadcastOptions {
  // At most 255 bytes of UTF-8, without `*`.
  std::string topic;
  // At most 255 bytes of UTF-8. The same key, topic, headers and payload are one message, whoever sends them.
  // The library's own retries need no key: it is for a caller that may itself restart.
  std::string key;
  // Cursors or receipts that the message must follow. It always follows what this client has read and broadcast.
  std::vector<std::string> after;
  // Also waits for the message's place in the order. It then precedes all that anyone sends afterwards.
  bool ordered = false;
  // From `Lease::Fence`. Once a successor has raised the fence, the message fails ABORTED and reaches no subscriber.
  std::string fence;
  Headers headers;
};

// Says that a majority has synced a message.
struct Receipt {
  uint64_t origin = 0;
  uint64_t seq = 0;
  // The node already knew the message, from its key or from an earlier attempt.
  bool duplicate = false;
  // The part of the text that neighbouring receipts share.
  std::shared_ptr<const std::string> stem;
  // Its place in the order, with `ordered`. It is 0 for a duplicate of a message that is no longer kept.
  uint64_t index = 0;

  // Names the message in `BroadcastOptions::after`, for any client.
  std::string Text() const;
};

// Runs on the client's I/O thread, so it must not block. It may call `BroadcastAsync`.
using Completion = std::function<void(const absl::StatusOr<Receipt>&)>;

}  // namespace epochcast
