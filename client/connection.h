#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "client/endpoint.h"
#include "client/logic/pulse.h"
#include "client/marked_socket.h"
#include "client/tls_files.h"
#include "client/transport.h"
#include "grpcpp/channel.h"

namespace epochcast::client {

// One channel to an endpoint. New calls use it until one of its calls fails, and it lasts as long as they do.
struct Connection {
  // `tls` is null for plain text.
  Connection(const Endpoint& endpoint, const std::string& target, const TlsWatcher* tls);

  // The I/O thread alone uses these three.
  MarkedSocket socket;
  Pulse pulse;
  std::weak_ptr<Call> probe;

  const std::shared_ptr<grpc::Channel> channel;
  std::atomic<int64_t> ticks_in_transit = 0;
  std::atomic<bool> lost_a_call = false;
  std::atomic<bool> dead = false;

  // These two need the transport's lock. A probe does not count as a call.
  size_t calls = 0;
  bool watched = false;
};

}  // namespace epochcast::client
