// One gRPC call for each message, from generated stubs: etcd's Put and epochcast's Broadcast, driven alike.
#include <grpcpp/grpcpp.h>

#include <thread>
#include <utility>

#include "absl/strings/str_format.h"
#include "bench/load/dialogue.h"
#include "bench/load/systems.h"
#include "epochcast/v1/broadcast.grpc.pb.h"
#include "load/etcd.grpc.pb.h"

namespace epochcast::load {
namespace {

std::shared_ptr<grpc::Channel> Connect(const std::string& endpoint) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // gRPC's own retries cost every call time in the client.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return grpc::CreateCustomChannel("ipv4:" + endpoint, grpc::InsecureChannelCredentials(), arguments);
}

void MustGrpc(const grpc::Status& status) {
  if (!status.ok()) Fail(status.error_message());
}

etcdserverpb::PutRequest PutOf(const Outgoing& message) {
  etcdserverpb::PutRequest request;
  // Ascending keys are the cheapest for etcd's B-tree.
  request.set_key(absl::StrFormat("m%010d", message.number));
  request.set_value(std::string(message.payload));
  return request;
}

// Creates a key under a lease that outlasts any run, and returns the test that etcd's locks use for still holding it.
etcdserverpb::Compare HoldLeasedKey(const std::string& endpoint) {
  const std::shared_ptr<grpc::Channel> channel = Connect(endpoint);
  etcdserverpb::LeaseGrantRequest grant;
  grant.set_ttl(86'400);
  etcdserverpb::LeaseGrantResponse lease;
  grpc::ClientContext granting;
  MustGrpc(etcdserverpb::Lease::NewStub(channel)->LeaseGrant(&granting, grant, &lease));

  etcdserverpb::PutRequest put;
  put.set_key("holder");
  put.set_lease(lease.id());
  etcdserverpb::PutResponse created;
  grpc::ClientContext putting;
  MustGrpc(etcdserverpb::KV::NewStub(channel)->Put(&putting, put, &created));

  etcdserverpb::Compare guard;
  guard.set_target(etcdserverpb::Compare::CREATE);
  guard.set_key(put.key());
  guard.set_create_revision(created.header().revision());
  return guard;
}

struct EtcdPut {
  using Service = etcdserverpb::KV;
  using Response = etcdserverpb::PutResponse;

  static auto Start(Service::Stub& stub, grpc::ClientContext& context, const Outgoing& message,
                    grpc::CompletionQueue& queue) {
    return stub.AsyncPut(&context, PutOf(message), &queue);
  }
};

struct EtcdGuardedPut {
  using Service = etcdserverpb::KV;
  using Response = etcdserverpb::TxnResponse;

  auto Start(Service::Stub& stub, grpc::ClientContext& context, const Outgoing& message,
             grpc::CompletionQueue& queue) const {
    etcdserverpb::TxnRequest request;
    *request.add_compare() = guard;
    *request.add_success()->mutable_request_put() = PutOf(message);
    return stub.AsyncTxn(&context, request, &queue);
  }

  etcdserverpb::Compare guard;
};

struct EpochcastBroadcast {
  using Service = v1::BroadcastService;
  using Response = v1::BroadcastResponse;

  static auto Start(Service::Stub& stub, grpc::ClientContext& context, const Outgoing& message,
                    grpc::CompletionQueue& queue) {
    v1::BroadcastRequest request;
    request.set_payload(std::string(message.payload));
    return stub.AsyncBroadcast(&context, request, &queue);
  }
};

template <typename Method>
class Unary final : public Publisher {
 public:
  Unary(const Options& options, const std::string& endpoint, OnAck on_ack, Method method = {})
      : method_(std::move(method)),
        stub_(Method::Service::NewStub(Connect(endpoint))),
        on_ack_(std::move(on_ack)),
        retry_(options.retry) {
    std::thread([this] { Poll(); }).detach();
  }

  void Publish(const Outgoing& message) override {
    Call* call = new Call{.message = message};  // The queue hands it to Poll.
    if (retry_) call->context.set_deadline(std::chrono::system_clock::now() + kAttemptTimeout);
    method_.Start(*stub_, call->context, message, queue_)->Finish(&call->response, &call->status, call);
  }

 private:
  struct Call {
    Outgoing message;
    grpc::ClientContext context;
    typename Method::Response response;
    grpc::Status status;
  };

  void Poll() {
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
      const std::unique_ptr<Call> call(static_cast<Call*>(tag));
      if (call->status.ok()) {
        if constexpr (requires { call->response.succeeded(); }) {
          if (!call->response.succeeded()) Fail("the guard refused a put");
        }
        on_ack_(call->message.sent);
        continue;
      }
      if (!retry_) Fail(call->status.error_message());
      std::this_thread::sleep_for(kRetryPause);
      Publish(call->message);
    }
  }

  const Method method_;
  const std::unique_ptr<typename Method::Service::Stub> stub_;
  const OnAck on_ack_;
  const bool retry_;
  grpc::CompletionQueue queue_;
};

}  // namespace

std::unique_ptr<Publisher> UnaryPublisher(const Options& options, const std::string& endpoint, OnAck on_ack) {
  return std::make_unique<Unary<EpochcastBroadcast>>(options, endpoint, std::move(on_ack));
}

std::unique_ptr<Publisher> EtcdPublisher(const Options& options, const std::string& endpoint, OnAck on_ack) {
  if (options.fenced) {
    return std::make_unique<Unary<EtcdGuardedPut>>(options, endpoint, std::move(on_ack),
                                                   EtcdGuardedPut{HoldLeasedKey(endpoint)});
  }
  return std::make_unique<Unary<EtcdPut>>(options, endpoint, std::move(on_ack));
}

}  // namespace epochcast::load
