#pragma once

#include <deque>
#include <limits>
#include <memory>
#include <string>
#include <utility>

#include "grpcpp/impl/service_type.h"
#include "grpcpp/server_builder.h"
#include "service/stream.h"

// All that the node does because of a fault or a gap in gRPC. Three such things are parts of their own, which would
// stay even if gRPC 1.51 went: Listener, Resolver and TlsWatcher. Each header says what it cures.
namespace epochcast::service {

// gRPC 1.51 uses the state of a keep-alive ping's timer again for the next ping, and crashes if one of its threads has
// stalled meanwhile with that timer in hand. So a node sends no pings: the kernel watches its connections, and
// PeerLinks its links. Pings also queue behind data, so they stay off with any version.
// Test: NodeTest.SendsNoPings.
inline constexpr std::pair<const char*, int> kNoPings = {GRPC_ARG_KEEPALIVE_TIME_MS, std::numeric_limits<int>::max()};
// gRPC makes its keep-alive timeout the TCP_USER_TIMEOUT of a socket that it dials, but only if pings are on. This has
// them on, after 24 days of silence. It can go when gRPC has a public way to set socket options.
inline constexpr std::pair<const char*, int> kNoPingsButTcpTimeout = {GRPC_ARG_KEEPALIVE_TIME_MS,
                                                                      std::numeric_limits<int>::max() - 1};

// Starts a server whose calls may also be taken on `other`, a queue of another server's builder. It takes a
// process-wide hook, the only place that sees a server before it starts. The public way is to take every call on the
// server's own queue and hand it over, and so to have campaigns wait behind payloads, or to pay for another thread
// switch. It can go when ServerBuilder accepts a queue that it has not made.
// Test: any NodeTest that calls EpochService.
std::unique_ptr<grpc::Server> StartSharingQueue(grpc::ServerBuilder& builder, grpc::ServerCompletionQueue& other);

// Serves each method of a .proto service as raw frames. It names gRPC's `internal` types just as generated code does.
// Generated code cannot do the job, because it has gRPC read a unary request before the node has room for it. Nor can
// a generic service, which takes every method on one queue, and is hidden from reflection. It can go when either of
// those changes.
// Test: test_hundreds_of_large_unary_calls_wait_their_turn.
class RawService final : public grpc::Service {
 public:
  // `name` is a full name, as in "epochcast.v1.EpochService".
  explicit RawService(const std::string& name);

  AcceptedStream::Method Find(const std::string& name);

 private:
  const std::string name_;
  std::deque<std::string> paths_;
};

}  // namespace epochcast::service
