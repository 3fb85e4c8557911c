#include "service/ports.h"

#include <deque>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "core/check.h"
#include "core/limits.h"
#include "google/protobuf/descriptor.h"
#include "grpc/grpc.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/impl/service_type.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"

namespace epochcast::service {
namespace {

constexpr int kClosingMillis = 50;
// Far above the API's limit, so that the call itself can refuse a large request, and name that limit.
constexpr int kLargestRequestRead = 64 * core::kMiB;
constexpr int kReflectionThreads = 32;

using Settings = std::initializer_list<std::pair<const char*, int>>;

constexpr Settings kServerSettings = {
    // Otherwise two nodes can share a port unnoticed.
    {GRPC_ARG_ALLOW_REUSEPORT, 0},
    {GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1},
    {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 100},
    {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
    {GRPC_ARG_ENABLE_CHANNELZ, 0},
};

// The streams of a client that has vanished are freed within a minute.
constexpr Settings kClientPortSettings = {
    {GRPC_ARG_KEEPALIVE_TIME_MS, 30'000},
    {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 30'000},
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, kLargestRequestRead},
    // A fixed window bounds what a publisher that has to wait can leave in memory.
    {GRPC_ARG_HTTP2_BDP_PROBE, 0},
    {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, core::kMiB},
    {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, core::kMiB},
};

// A link that swallows packets is dropped within three seconds, and then dialled again.
constexpr Settings kLinkSettings = {
    {GRPC_ARG_KEEPALIVE_TIME_MS, 1000},
    {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 2000},
    {"grpc.http2.ping_timeout_ms", 2000},
    {GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, core::kMaxPeerMessageBytes},
    // The core bounds what is in flight. A small window and small frames would only add pings and updates.
    {GRPC_ARG_HTTP2_BDP_PROBE, 0},
    {GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 4 * core::kMiB},
    {GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 32 * core::kMiB},
};

constexpr Settings kDiallingSettings = {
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

// A builder gives its server only the queues that it made itself. This hook is the one place to add another's.
class QueueSharing final : public grpc::Server::GlobalCallbacks {
 public:
  static std::unique_ptr<grpc::Server> Start(grpc::ServerBuilder& builder, grpc::ServerCompletionQueue& other) {
    static std::once_flag installed;
    std::call_once(installed, [] { grpc::Server::SetGlobalCallbacks(new QueueSharing); });
    shared_ = &other;
    std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
    shared_ = nullptr;
    return server;
  }

 private:
  void PreServerStart(grpc::Server* server) override {
    if (shared_ != nullptr) grpc_server_register_completion_queue(server->c_server(), shared_->cq(), nullptr);
  }
  void PreSynchronousRequest(grpc::ServerContext* /*context*/) override {}
  void PostSynchronousRequest(grpc::ServerContext* /*context*/) override {}

  static inline thread_local grpc::ServerCompletionQueue* shared_ = nullptr;
};

absl::Status CannotListen(const Address& address) {
  return absl::UnavailableError(absl::StrCat("cannot listen on ", address.ToString()));
}

}  // namespace

// Serves each method of a .proto service as raw frames.
class Ports::RawService final : public grpc::Service {
 public:
  explicit RawService(const std::string& name)
      : descriptor_(google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(name)) {
    using Rpc = grpc::internal::RpcMethod;
    core::Check(descriptor_ != nullptr, "the service's messages are linked in");
    for (int i = 0; i < descriptor_->method_count(); ++i) {
      const google::protobuf::MethodDescriptor& method = *descriptor_->method(i);
      const Rpc::RpcType shape = method.client_streaming()   ? Rpc::BIDI_STREAMING
                                 : method.server_streaming() ? Rpc::SERVER_STREAMING
                                                             : Rpc::NORMAL_RPC;
      const std::string& path = paths_.emplace_back(absl::StrCat("/", name, "/", method.name()));
      AddMethod(new grpc::internal::RpcServiceMethod(path.c_str(), shape, nullptr));
      MarkMethodRaw(i);
    }
  }

  AcceptedStream::Method Find(const std::string& name) {
    const google::protobuf::MethodDescriptor* method = descriptor_->FindMethodByName(name);
    core::Check(method != nullptr, "the service has the method");
    return [this, index = method->index(), streams = method->client_streaming()](
               grpc::ServerContext& context, grpc::ByteBuffer& request, AcceptedStream::Wire& wire,
               grpc::ServerCompletionQueue* queue, void* tag) {
      if (streams) return RequestAsyncBidiStreaming(index, &context, &wire, queue, queue, tag);
      RequestAsyncServerStreaming(index, &context, &request, &wire, queue, queue, tag);
    };
  }

 private:
  const google::protobuf::ServiceDescriptor* descriptor_;
  std::deque<std::string> paths_;
};

absl::StatusOr<std::unique_ptr<Ports>> Ports::Open(const NodeOptions& options, const Security& security) {
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  std::unique_ptr<Ports> ports(new Ports);

  grpc::ServerBuilder peers;
  Configure(peers, kLinkSettings);
  peers.SetOption(std::make_unique<WithoutReflection>());
  ports->Register(kPeerService, peers);
  if (options.peer_listen) peers.AddListeningPort(options.peer_listen->ToString(), security.listening());

  grpc::ServerBuilder clients;
  Configure(clients, kClientPortSettings);
  clients.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kReflectionThreads));
  for (const char* name : {kAdminService, kBroadcastService, kEpochService, kHealthService}) {
    ports->Register(name, clients);
  }
  clients.AddListeningPort(options.listen.ToString(), security.listening());

  ports->control_queue_ = peers.AddCompletionQueue();
  ports->replicate_queue_ = clients.AddCompletionQueue();
  ports->peer_server_ = QueueSharing::Start(peers, *ports->replicate_queue_);
  if (!ports->peer_server_) return CannotListen(options.peer_listen.value_or(Address()));
  ports->client_server_ = QueueSharing::Start(clients, *ports->control_queue_);
  if (!ports->client_server_) return CannotListen(options.listen);
  return ports;
}

Ports::Ports() = default;

Ports::~Ports() {
  Close();
  for (grpc::ServerCompletionQueue* queue : {control_queue_.get(), replicate_queue_.get()}) {
    queue->Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue->Next(&tag, &ok)) {
    }
  }
}

void Ports::Close() {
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

std::shared_ptr<grpc::Channel> NewPeerChannel(const Address& address, const Security& security) {
  grpc::ChannelArguments arguments;
  for (const Settings each : {kLinkSettings, kDiallingSettings}) {
    for (const auto& [name, value] : each) arguments.SetInt(name, value);
  }
  return grpc::CreateCustomChannel("dns:///" + address.ToString(), security.dialling(), arguments);
}

}  // namespace epochcast::service
