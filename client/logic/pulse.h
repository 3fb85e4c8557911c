#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/time/time.h"

namespace epochcast::client {

// What the kernel has counted on a connection.
struct Traffic {
  uint64_t received = 0;
  uint64_t acknowledged = 0;
  // Some bytes wait for room on the link.
  bool backlog = false;
};

// Tells a frozen node from a slow link. The owner of a connection sends a small call on it each second, the probe. On a
// slow link the probe waits behind other bytes, so while it is late, bytes that move count as its answer.
// It counts ticks and not time, so a pause of this process is never blamed on the node.
class Pulse {
 public:
  static constexpr absl::Duration kTick = absl::Milliseconds(500);

  struct Verdict {
    bool send_probe = false;
    // The link spent this tick on a queue of bytes, so the tick counts against no call's timeout.
    bool in_transit = false;
    bool dead = false;
  };

  // `measure` is asked only when probes are late.
  Verdict OnTick(bool probe_unanswered, const std::function<Traffic()>& measure);

 private:
  int ticks_since_probe_ = 0;
  int silent_ticks_ = 0;
  // Set from when a probe is late until one is prompt.
  std::optional<Traffic> traffic_;
};

}  // namespace epochcast::client
