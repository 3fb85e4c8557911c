#include "client/transport.h"

#include <atomic>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/address_book.h"
#include "client/boot_clock.h"
#include "client/connection.h"
#include "client/endpoint.h"
#include "client/event_loop.h"
#include "client/openssl_lifetime.h"
#include "client/tls_files.h"
#include "google/protobuf/empty.pb.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/codegen/proto_utils.h"

namespace epochcast::client {
namespace {

using google::protobuf::MessageLite;
using Stub = grpc::TemplatedGenericStub<MessageLite, MessageLite>;

constexpr absl::Duration kTlsCheckPeriod = absl::Seconds(1);

class GrpcCall;

class GrpcTransport final : public Transport {
 public:
  GrpcTransport(std::vector<std::string> endpoints, ClientOptions options);
  ~GrpcTransport() override { Close(); }

  const std::vector<std::string>& endpoints() const override { return endpoints_; }
  const ClientOptions& options() const override { return options_; }
  Failover NewFailover(absl::Duration timeout) const override {
    return {endpoints_, last_to_answer_, timeout, BootTime()};
  }
  void ReportFailure(size_t endpoint, const absl::Status& cause) override {
    Reconnect(endpoint);
    if (options_.on_node_failure && status().ok()) options_.on_node_failure(endpoints_[endpoint], cause);
  }
  void Reconnect(size_t endpoint) override;
  std::shared_ptr<Call> Open(size_t endpoint, CallSpec spec) override;
  void RunAt(absl::Time time, std::function<void()> task) override { loop_.RunAt(time, std::move(task)); }
  bool OnIoThread() const override { return loop_.OnThread(); }
  void Close() override;
  absl::Status status() const override {
    const std::lock_guard lock(mutex_);
    return status_;
  }

 private:
  friend class GrpcCall;

  struct Route {
    Endpoint endpoint;
    AddressBook addresses;
    // Where new calls go. It needs the lock.
    std::shared_ptr<Connection> connection;
  };

  absl::Status Configure();
  absl::StatusOr<std::shared_ptr<Connection>> Connect(size_t endpoint);
  void Retire(size_t endpoint, const std::shared_ptr<Connection>& connection);
  void ScheduleTick(size_t endpoint, const std::shared_ptr<Connection>& connection);
  void OnTick(size_t endpoint, const std::shared_ptr<Connection>& connection);
  void Probe(size_t endpoint, const std::shared_ptr<Connection>& connection);
  absl::Status Explain(size_t endpoint, const grpc::Status& status);

  std::vector<std::string> endpoints_;
  const ClientOptions options_;
  std::unique_ptr<TlsWatcher> tls_;
  std::vector<Route> routes_;
  std::atomic<size_t> last_to_answer_ = 0;
  // Only the I/O thread uses these two.
  absl::Status tls_status_;
  absl::Time tls_checked_at_ = absl::InfinitePast();

  mutable std::mutex mutex_;
  absl::Status status_;
  std::unordered_map<grpc::ClientContext*, const Connection*> open_calls_;

  EventLoop loop_;
};

class GrpcCall final : public Call, public std::enable_shared_from_this<GrpcCall> {
 public:
  enum class Kind { kCall, kProbe };

  GrpcCall(GrpcTransport& transport, size_t endpoint, std::shared_ptr<Connection> connection, CallSpec spec, Kind kind)
      : transport_(transport),
        endpoint_(endpoint),
        connection_(std::move(connection)),
        spec_(std::move(spec)),
        kind_(kind) {}
  ~GrpcCall() override {
    const std::lock_guard lock(transport_.mutex_);
    transport_.open_calls_.erase(&context_);
    if (kind_ == Kind::kCall) --connection_->calls;
  }

  void Start() {
    stream_ = Stub(connection_->channel).PrepareCall(&context_, spec_.method, transport_.loop_.queue());
    stream_->StartCall(Tag(start_));
    const std::lock_guard lock(transport_.mutex_);
    transport_.open_calls_.emplace(&context_, connection_.get());
    if (!transport_.status_.ok() || connection_->dead) context_.TryCancel();
    if (kind_ == Kind::kProbe) return;
    ++connection_->calls;
    if (!std::exchange(connection_->watched, true)) transport_.ScheduleTick(endpoint_, connection_);
  }

  bool writable() const override { return writable_; }
  void Write(const MessageLite& message) override {
    writable_ = false;
    stream_->Write(message, Tag(write_));
  }
  void ReadNext() override { stream_->Read(spec_.inbox.get(), Tag(read_)); }
  void Abandon() override {
    abandoned_ = true;
    Doubt();
    context_.TryCancel();
  }
  void Doubt() override { connection_->lost_a_call = true; }
  absl::Duration TakeTimeInTransit() override {
    const int64_t ticks = connection_->ticks_in_transit;
    return Pulse::kTick * (ticks - ticks_taken_.exchange(ticks));
  }

 private:
  void* Tag(EventLoop::Operation& operation) { return transport_.loop_.Tag(operation, shared_from_this()); }

  void OnStarted(bool ok) {
    if (!ok) return Finish();
    ReadNext();
    if (spec_.request) return stream_->WriteLast(*spec_.request, {}, Tag(write_));
    OnWritten(true);
  }
  // A failed write needs no handling, since the read then fails too.
  void OnWritten(bool ok) {
    if (!ok || spec_.request || abandoned_ || finishing_) return;
    writable_ = true;
    spec_.on_writable();
  }
  void OnRead(bool ok) {
    if (!ok) return Finish();
    if (kind_ == Kind::kProbe) return ReadNext();
    transport_.last_to_answer_.store(endpoint_, std::memory_order_relaxed);
    if (!abandoned_) spec_.on_response();
  }
  void Finish() {
    finishing_ = true;
    writable_ = false;
    stream_->Finish(&status_, Tag(finish_));
  }
  void OnFinished() {
    if (abandoned_ || kind_ == Kind::kProbe) return;
    const absl::Status status = connection_->dead && !status_.ok()
                                    ? absl::UnavailableError("the node has stopped answering")
                                    : transport_.Explain(endpoint_, status_);
    if (!status.ok() && DependsOnTheNode(status)) transport_.Retire(endpoint_, connection_);
    spec_.on_end(status);
  }

  GrpcTransport& transport_;
  const size_t endpoint_;
  const std::shared_ptr<Connection> connection_;
  const CallSpec spec_;
  const Kind kind_;
  std::atomic<int64_t> ticks_taken_ = connection_->ticks_in_transit.load();
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<MessageLite, MessageLite>> stream_;
  grpc::Status status_;
  std::atomic<bool> writable_ = false;
  std::atomic<bool> abandoned_ = false;
  bool finishing_ = false;
  EventLoop::Operation start_{[this](bool ok) { OnStarted(ok); }};
  EventLoop::Operation write_{[this](bool ok) { OnWritten(ok); }};
  EventLoop::Operation read_{[this](bool ok) { OnRead(ok); }};
  EventLoop::Operation finish_{[this](bool /*ok*/) { OnFinished(); }};
};

// A call to an endpoint that has no address.
class UnsentCall final : public Call {
 public:
  bool writable() const override { return false; }
  void Write(const MessageLite& /*message*/) override {}
  void ReadNext() override {}
  void Abandon() override { abandoned_ = true; }
  void Doubt() override {}
  absl::Duration TakeTimeInTransit() override { return absl::ZeroDuration(); }
  bool abandoned() const { return abandoned_; }

 private:
  std::atomic<bool> abandoned_ = false;
};

GrpcTransport::GrpcTransport(std::vector<std::string> endpoints, ClientOptions options)
    : endpoints_(std::move(endpoints)), options_(std::move(options)) {
  status_ = Configure();
}

absl::Status GrpcTransport::Configure() {
  if (endpoints_.empty()) return absl::InvalidArgumentError("a client needs at least one endpoint");
  if (options_.timeout <= absl::ZeroDuration()) return absl::InvalidArgumentError("the timeout must be above zero");
  for (std::string& text : endpoints_) {
    const absl::StatusOr<Endpoint> endpoint = ParseEndpoint(text, !options_.tls.empty());
    if (!endpoint.ok()) return endpoint.status();
    text = endpoint->ToString();
    routes_.push_back({*endpoint, AddressBook(*endpoint), nullptr});
  }
  if (options_.tls.empty()) return absl::OkStatus();
  KeepOpenSslThroughExit();
  absl::StatusOr<std::unique_ptr<TlsWatcher>> watcher = TlsWatcher::Start(options_.tls);
  if (!watcher.ok()) return watcher.status();
  tls_ = *std::move(watcher);
  return absl::OkStatus();
}

std::shared_ptr<Call> GrpcTransport::Open(size_t endpoint, CallSpec spec) {
  absl::StatusOr<std::shared_ptr<Connection>> connection = Connect(endpoint);
  if (!connection.ok()) {
    auto unsent = std::make_shared<UnsentCall>();
    Post([unsent, on_end = std::move(spec.on_end), cause = connection.status()] {
      if (!unsent->abandoned()) on_end(cause);
    });
    return unsent;
  }
  auto call =
      std::make_shared<GrpcCall>(*this, endpoint, *std::move(connection), std::move(spec), GrpcCall::Kind::kCall);
  call->Start();
  return call;
}

absl::StatusOr<std::shared_ptr<Connection>> GrpcTransport::Connect(size_t endpoint) {
  Route& route = routes_[endpoint];
  route.addresses.AwaitFirstLookUp();
  const std::lock_guard lock(mutex_);
  if (!route.connection) {
    const absl::StatusOr<std::string> target = route.addresses.NextTarget();
    if (!target.ok()) return target.status();
    route.connection = std::make_shared<Connection>(route.endpoint, *target, tls_.get());
  }
  return route.connection;
}

// Many calls that fail together share the connection that the first of them makes.
void GrpcTransport::Reconnect(size_t endpoint) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Connection>& connection = routes_[endpoint].connection;
  if (connection && connection->lost_a_call) connection.reset();
}

void GrpcTransport::Retire(size_t endpoint, const std::shared_ptr<Connection>& connection) {
  const std::lock_guard lock(mutex_);
  if (routes_[endpoint].connection == connection) routes_[endpoint].connection.reset();
}

void GrpcTransport::ScheduleTick(size_t endpoint, const std::shared_ptr<Connection>& connection) {
  RunAt(BootTime() + Pulse::kTick, [this, endpoint, weak = std::weak_ptr(connection)] {
    if (const std::shared_ptr<Connection> alive = weak.lock()) OnTick(endpoint, alive);
  });
}

void GrpcTransport::OnTick(size_t endpoint, const std::shared_ptr<Connection>& connection) {
  const Pulse::Verdict verdict =
      connection->pulse.OnTick(!connection->probe.expired(), [&] { return connection->socket.Measure(); });
  if (verdict.in_transit) ++connection->ticks_in_transit;
  if (verdict.dead || !status().ok()) {
    Retire(endpoint, connection);
    connection->dead = true;
    connection->socket.Shutdown();
    const std::lock_guard lock(mutex_);
    for (const auto& [context, its_connection] : open_calls_) {
      if (its_connection == connection.get()) context->TryCancel();
    }
    return;
  }
  {
    const std::lock_guard lock(mutex_);
    connection->watched = connection->calls > 0 || !connection->probe.expired();
    if (!connection->watched) return;
  }
  if (verdict.send_probe) Probe(endpoint, connection);
  ScheduleTick(endpoint, connection);
}

// Any answer will do, an error too.
void GrpcTransport::Probe(size_t endpoint, const std::shared_ptr<Connection>& connection) {
  CallSpec spec{.method = "/grpc.health.v1.Health/Check",
                .request = std::make_shared<google::protobuf::Empty>(),
                .inbox = std::make_shared<google::protobuf::Empty>()};
  const auto probe = std::make_shared<GrpcCall>(*this, endpoint, connection, std::move(spec), GrpcCall::Kind::kProbe);
  connection->probe = probe;
  probe->Start();
}

void GrpcTransport::Close() {
  const std::lock_guard lock(mutex_);
  status_.Update(ClosedError());
  for (const auto& [context, connection] : open_calls_) context->TryCancel();
}

// A node's own words pass unchanged. gRPC's report of a failed connection is cut down to its cause.
absl::Status GrpcTransport::Explain(size_t endpoint, const grpc::Status& status) {
  if (status.ok()) return absl::OkStatus();
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  const std::string text = status.error_message();
  if (code == absl::StatusCode::kUnimplemented) {
    return {code, absl::StrCat(endpoints_[endpoint], " is not an epochcast client port (is it the one in --listen?)",
                               text.empty() ? "" : ": ", text)};
  }
  if (text.empty()) return {code, absl::StrCat(endpoints_[endpoint], " answered ", absl::StatusCodeToString(code))};
  if (!absl::StartsWith(text, "failed to connect to all addresses")) return {code, text};

  if (!options_.tls.empty() && BootTime() - tls_checked_at_ > kTlsCheckPeriod) {
    tls_checked_at_ = BootTime();
    tls_status_ = CheckTlsFiles(options_.tls);
  }
  const std::string cause = ExplainConnectionFailure(text, options_.tls);
  return {code, tls_status_.ok() ? cause : absl::StrCat(tls_status_.message(), "; with the last sound files: ", cause)};
}

}  // namespace

std::shared_ptr<Transport> Transport::Create(std::vector<std::string> endpoints, ClientOptions options) {
  return std::make_shared<GrpcTransport>(std::move(endpoints), std::move(options));
}

}  // namespace epochcast::client
