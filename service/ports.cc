#include "service/ports.h"

#include <sys/resource.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/limits.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "service/grpc_workarounds.h"

namespace epochcast::service {
namespace {

constexpr int kClosingMillis = 50;
// Far above the API's limit, so that the call itself can refuse a large request, and name that limit.
constexpr int kLargestRequestRead = 64 * core::kMiB;
constexpr int kReflectionThreads = 32;

constexpr size_t kMostPeerConnections = 128;
// For the store's 512 tables, the peer port, the links that the node dials, and the metrics port.
constexpr size_t kOwnDescriptors = 704;
// So few are not why the node is short of memory, and an operator must get in.
constexpr size_t kFewConnections = 64;

using Settings = std::initializer_list<std::pair<const char*, int>>;

constexpr Settings kServerSettings = {
    kNoPings,
    // A connection that says nothing does not keep its place for long.
    {GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000},
    {GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1},
    {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 100},
    {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
    {GRPC_ARG_ENABLE_CHANNELZ, 0},
};

constexpr Settings kClientPortSettings = {
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kLargestRequestRead},
    // A fixed window bounds what a publisher that has to wait can leave in memory.
    {GRPC_ARG_HTTP2_BDP_PROBE, 0},
    {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, core::kMiB},
    // Each connection keeps a buffer of up to this size, also while it is idle.
    {GRPC_ARG_TCP_MAX_READ_CHUNK_SIZE, 64 * core::kKiB},
};

constexpr Settings kLinkSettings = {
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, core::kMaxPeerMessageBytes},
    // The core bounds what is in flight. A small window and small frames would only add pings and updates.
    {GRPC_ARG_HTTP2_BDP_PROBE, 0},
    {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 * core::kMiB},
    {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 32 * core::kMiB},
};

constexpr Settings kDiallingSettings = {
    // A write that a dead path has swallowed holds its connection until then.
    kNoPingsButTcpTimeout,
    {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 5000},
    {GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1},
    {GRPC_ARG_ENABLE_HTTP_PROXY, 0},
    {GRPC_ARG_ENABLE_RETRIES, 0},
    {GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1},
    {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
    {GRPC_ARG_ENABLE_CHANNELZ, 0},
};

void Configure(grpc::ServerBuilder& builder, Settings settings) {
  for (const Settings each : {kServerSettings, settings}) {
    for (const auto& [name, value] : each) builder.AddChannelArgument(name, value);
  }
}

class WithoutReflection final : public grpc::ServerBuilderOption {
  void UpdateArguments(grpc::ChannelArguments* /*arguments*/) override {}
  void UpdatePlugins(std::vector<std::unique_ptr<grpc::ServerBuilderPlugin>>* plugins) override { plugins->clear(); }
};

using Acceptor = std::shared_ptr<grpc::experimental::ExternalConnectionAcceptor>;

Acceptor AcceptorOf(grpc::ServerBuilder& builder, const Security& security) {
  return builder.experimental().AddExternalConnectionAcceptor(
      grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, security.listening());
}

Listener::Handler HandTo(Acceptor acceptor) {
  return [acceptor = std::move(acceptor)](int listening, int connection) {
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.listener_fd = listening;
    parameters.fd = connection;
    acceptor->HandleNewConnection(&parameters);
  };
}

std::string RefusalOfPeer(size_t connections) {
  return connections < kMostPeerConnections ? "" : absl::StrCat("it has ", connections, ", which is the limit");
}

std::string RefusalOfClient(size_t connections, size_t most, const MemoryBudget& memory) {
  if (connections >= most) {
    return absl::StrCat("clients have ", connections, ", and the node needs its other files. Raise `ulimit -n`");
  }
  return connections >= kFewConnections && memory.exhausted() ? "the node is at its --memory" : "";
}

}  // namespace

size_t OpenFileLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

size_t MostClientConnections() {
  const size_t files = OpenFileLimit();
  return files - std::min(kOwnDescriptors, files / 4 * 3);
}

absl::StatusOr<std::unique_ptr<Ports>> Ports::Open(const NodeOptions& options, const Security& security,
                                                   const MemoryBudget& memory) {
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  std::unique_ptr<Ports> ports(new Ports);
  auto client_port = Listener::Open(options.listen);
  if (!client_port.ok()) return client_port.status();
  auto peer_port = options.peer_listen ? Listener::Open(*options.peer_listen) : std::unique_ptr<Listener>();
  if (!peer_port.ok()) return peer_port.status();
  ports->client_port_ = *std::move(client_port);
  ports->peer_port_ = *std::move(peer_port);

  grpc::ServerBuilder peers;
  Configure(peers, kLinkSettings);
  peers.SetOption(std::make_unique<WithoutReflection>());
  ports->Register(kPeerService, peers);
  peers.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 10'000);
  const Acceptor peer_acceptor = AcceptorOf(peers, security);

  grpc::ServerBuilder clients;
  Configure(clients, kClientPortSettings);
  clients.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, static_cast<int>(memory.window_bytes()));
  clients.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kReflectionThreads));
  for (const char* name : {kAdminService, kBroadcastService, kEpochService, kHealthService, kMemberService}) {
    ports->Register(name, clients);
  }
  const Acceptor client_acceptor = AcceptorOf(clients, security);

  ports->control_queue_ = peers.AddCompletionQueue();
  ports->replicate_queue_ = clients.AddCompletionQueue();
  ports->peer_server_ = StartSharingQueue(peers, *ports->replicate_queue_);
  ports->client_server_ = StartSharingQueue(clients, *ports->control_queue_);
  if (!ports->peer_server_ || !ports->client_server_) {
    return absl::UnavailableError("gRPC cannot start its servers; GRPC_VERBOSITY=ERROR shows why");
  }
  if (ports->peer_port_) ports->peer_port_->Start(RefusalOfPeer, HandTo(peer_acceptor));
  ports->client_port_->Start(
      [&memory, most = MostClientConnections()](size_t open) { return RefusalOfClient(open, most, memory); },
      HandTo(client_acceptor));
  return ports;
}

Ports::Ports() = default;

Ports::~Ports() {
  Close();
  for (grpc::ServerCompletionQueue* queue : {control_queue_.get(), replicate_queue_.get()}) {
    if (queue == nullptr) continue;
    queue->Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue->Next(&tag, &ok)) {
    }
  }
}

void Ports::Close() {
  for (Listener* port : {peer_port_.get(), client_port_.get()}) {
    if (port != nullptr) port->Stop();
  }
  for (grpc::Server* server : {peer_server_.get(), client_server_.get()}) {
    if (server == nullptr) continue;
    server->Shutdown(gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_millis(kClosingMillis, GPR_TIMESPAN)));
  }
}

void Ports::Register(const std::string& service, grpc::ServerBuilder& builder) {
  builder.RegisterService((services_[service] = std::make_unique<RawService>(service)).get());
}

AcceptedStream::Method Ports::Find(const std::string& service, const std::string& method) const {
  return services_.at(service)->Find(method);
}

bool Ports::Serves(const std::string& service) const { return service != kPeerService && services_.contains(service); }

std::shared_ptr<grpc::Channel> NewPeerChannel(const Address& address, const Address& resolved,
                                              const Security& security) {
  grpc::ChannelArguments arguments;
  for (const Settings each : {kLinkSettings, kDiallingSettings}) {
    for (const auto& [name, value] : each) arguments.SetInt(name, value);
  }
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, address.ToString());
  // The target is a URI, in which the % before a zone is escaped.
  const std::string target = absl::StrCat(absl::StrContains(resolved.host, ':') ? "ipv6:" : "ipv4:",
                                          absl::StrReplaceAll(resolved.ToString(), {{"%", "%25"}}));
  return grpc::CreateCustomChannel(target, security.dialling(), arguments);
}

}  // namespace epochcast::service
