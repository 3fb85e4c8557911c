#include "service/grpc_workarounds.h"

#include <mutex>

#include "absl/strings/str_cat.h"
#include "core/check.h"
#include "google/protobuf/descriptor.h"
#include "grpc/grpc.h"
#include "grpcpp/server.h"

namespace epochcast::service {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::MethodDescriptor;

thread_local grpc::ServerCompletionQueue* shared_queue = nullptr;

class QueueSharing final : public grpc::Server::GlobalCallbacks {
  void PreServerStart(grpc::Server* server) override {
    if (shared_queue != nullptr) grpc_server_register_completion_queue(server->c_server(), shared_queue->cq(), nullptr);
  }
  void PreSynchronousRequest(grpc::ServerContext* /*context*/) override {}
  void PostSynchronousRequest(grpc::ServerContext* /*context*/) override {}
};

// gRPC reads the one request of any other method before the call is taken, which is quicker, and those are small.
bool ReadsItsOwnRequests(const MethodDescriptor& method) {
  return method.client_streaming() || method.name() == "Broadcast";
}

}  // namespace

std::unique_ptr<grpc::Server> StartSharingQueue(grpc::ServerBuilder& builder, grpc::ServerCompletionQueue& other) {
  static std::once_flag installed;
  std::call_once(installed, [] { grpc::Server::SetGlobalCallbacks(new QueueSharing); });
  shared_queue = &other;
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  shared_queue = nullptr;
  return server;
}

RawService::RawService(const std::string& name) : name_(name) {
  using Rpc = grpc::internal::RpcMethod;
  const auto* service = DescriptorPool::generated_pool()->FindServiceByName(name);
  core::Check(service != nullptr, "the service's messages are linked in");
  for (int i = 0; i < service->method_count(); ++i) {
    const MethodDescriptor& method = *service->method(i);
    const Rpc::RpcType shape = ReadsItsOwnRequests(method) ? Rpc::BIDI_STREAMING
                               : method.server_streaming() ? Rpc::SERVER_STREAMING
                                                           : Rpc::NORMAL_RPC;
    const std::string& path = paths_.emplace_back(absl::StrCat("/", name, "/", method.name()));
    AddMethod(new grpc::internal::RpcServiceMethod(path.c_str(), shape, nullptr));
    MarkMethodRaw(i);
  }
}

AcceptedStream::Method RawService::Find(const std::string& name) {
  const MethodDescriptor* method = DescriptorPool::generated_pool()->FindMethodByName(absl::StrCat(name_, ".", name));
  core::Check(method != nullptr, "the service has the method");
  return [this, index = method->index(), reads = ReadsItsOwnRequests(*method)](
             grpc::ServerContext& context, grpc::ByteBuffer& request, AcceptedStream::Wire& wire,
             grpc::ServerCompletionQueue* queue, void* tag) {
    if (reads) return RequestAsyncBidiStreaming(index, &context, &wire, queue, queue, tag);
    RequestAsyncServerStreaming(index, &context, &request, &wire, queue, queue, tag);
  };
}

}  // namespace epochcast::service
