#pragma once

#include <cstdint>

#include "client/logic/pulse.h"

namespace epochcast::client {

// The socket under one gRPC channel. gRPC does not hand it out, but it copies the channel's keep-alive timeout into the
// socket's TCP_USER_TIMEOUT. So each channel gets a timeout of its own, the mark, by which its socket is found.
class MarkedSocket {
 public:
  explicit MarkedSocket(uint16_t peer_port);

  // In milliseconds, and too long to matter as a timeout.
  int mark() const { return mark_; }

  // Zeros while there is no such socket.
  Traffic Measure();
  // Fails a write that waits for a frozen node, which cancelling its call does not.
  void Shutdown();

 private:
  bool Is(int descriptor) const;
  // Negative if there is none.
  int Find();

  const uint16_t peer_port_;
  const int mark_;
  int descriptor_ = -1;
};

}  // namespace epochcast::client
