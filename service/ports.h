#pragma once

#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "service/listener.h"
#include "service/memory/budget.h"
#include "service/node_options.h"
#include "service/security.h"
#include "service/stream.h"

namespace grpc {
class Server;
class ServerBuilder;
}  // namespace grpc

namespace epochcast::service {

class RawService;

size_t OpenFileLimit();
// What that limit leaves for them.
size_t MostClientConnections();

// The gRPC servers of the client port and the peer port, and the two lanes' completion queues, which both feed.
class Ports {
 public:
  static absl::StatusOr<std::unique_ptr<Ports>> Open(const NodeOptions& options, const Security& security,
                                                     const MemoryBudget& memory);
  ~Ports();

  // Takes no more calls, and soon cancels those that are left. The queues must still be running.
  void Close();

  // `service` is a full name, as in "epochcast.v1.EpochService".
  AcceptedStream::Method Find(const std::string& service, const std::string& method) const;
  bool Serves(const std::string& service) const;

  const Listener& client_port() const { return *client_port_; }
  grpc::ServerCompletionQueue& control_queue() { return *control_queue_; }
  grpc::ServerCompletionQueue& replicate_queue() { return *replicate_queue_; }

 private:
  Ports();
  void Register(const std::string& service, grpc::ServerBuilder& builder);

  std::unique_ptr<grpc::ServerCompletionQueue> control_queue_;
  std::unique_ptr<grpc::ServerCompletionQueue> replicate_queue_;
  std::map<std::string, std::unique_ptr<RawService>> services_;
  std::unique_ptr<grpc::Server> peer_server_;
  std::unique_ptr<grpc::Server> client_server_;
  std::unique_ptr<Listener> peer_port_;  // Null in a cluster of one that has none.
  std::unique_ptr<Listener> client_port_;
};

inline constexpr char kAdminService[] = "epochcast.v1.AdminService";
inline constexpr char kBroadcastService[] = "epochcast.v1.BroadcastService";
inline constexpr char kEpochService[] = "epochcast.v1.EpochService";
inline constexpr char kHealthService[] = "grpc.health.v1.Health";
inline constexpr char kMemberService[] = "epochcast.v1.MemberService";
inline constexpr char kPeerService[] = "epochcast.internal.PeerService";

// A channel with a connection of its own to `resolved`, one of the numeric addresses that `address` stands for.
std::shared_ptr<grpc::Channel> NewPeerChannel(const Address& address, const Address& resolved,
                                              const Security& security);

}  // namespace epochcast::service
