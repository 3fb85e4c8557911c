#include "client/transport.h"

#include <atomic>
#include <mutex>
#include <unordered_set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "client/boot_clock.h"
#include "client/endpoint.h"
#include "client/event_loop.h"
#include "client/tls_files.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/impl/codegen/proto_utils.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/security/tls_certificate_provider.h"
#include "grpcpp/security/tls_credentials_options.h"

namespace epochcast::client {
namespace {

using google::protobuf::MessageLite;
using Stub = grpc::TemplatedGenericStub<MessageLite, MessageLite>;

constexpr int kTlsReloadSeconds = 1;
constexpr int kWindowBytes = 1 << 20;

absl::Status CheckConfiguration(const std::vector<std::string>& endpoints, const ClientOptions& options) {
  if (endpoints.empty()) return absl::InvalidArgumentError("a client needs at least one endpoint");
  if (options.timeout <= absl::ZeroDuration()) return absl::InvalidArgumentError("the timeout must be above zero");
  absl::Status status;
  for (const std::string& endpoint : endpoints) status.Update(CheckEndpoint(endpoint));
  if (!options.tls.empty()) status.Update(CheckTlsFiles(options.tls));
  return status;
}

std::shared_ptr<grpc::ChannelCredentials> Credentials(const TlsFiles& files) {
  if (files.empty()) return grpc::InsecureChannelCredentials();
  grpc::experimental::TlsChannelCredentialsOptions options;
  options.set_certificate_provider(std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
      files.key, files.cert, files.ca, kTlsReloadSeconds));
  options.watch_root_certs();
  options.watch_identity_key_cert_pairs();
  return grpc::experimental::TlsCredentials(options);
}

grpc::ChannelArguments Arguments(const std::string& endpoint) {
  grpc::ChannelArguments arguments;
  // Only the library knows which retries are safe, and gRPC's own cost a third of a round trip.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // A node that returns, perhaps at a new address, is found again soon.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 1000);
  // A frozen node is left. Despite its name, the first is the timeout for connecting.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 2000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 2000);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 2000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // A fixed window bounds what a subscription that is not read holds, and needs no pings to size it.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kWindowBytes);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes);
  if (IsLoopback(endpoint)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return arguments;
}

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
  void ReportFailure(size_t endpoint, const absl::Status& cause) const override {
    if (options_.on_node_failure && status().ok()) options_.on_node_failure(endpoints_[endpoint], cause);
  }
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

  absl::Status Explain(size_t endpoint, const grpc::Status& status);

  std::vector<std::string> endpoints_;
  const ClientOptions options_;
  std::vector<Stub> stubs_;
  std::atomic<size_t> last_to_answer_ = 0;
  // Only the I/O thread uses these two.
  absl::Status tls_status_;
  absl::Time tls_checked_at_ = absl::InfinitePast();

  mutable std::mutex mutex_;
  absl::Status status_;
  std::unordered_set<grpc::ClientContext*> open_calls_;

  EventLoop loop_;
};

class GrpcCall final : public Call, public std::enable_shared_from_this<GrpcCall> {
 public:
  GrpcCall(GrpcTransport& transport, size_t endpoint, CallSpec spec)
      : transport_(transport), endpoint_(endpoint), spec_(std::move(spec)) {}
  ~GrpcCall() override {
    const std::lock_guard lock(transport_.mutex_);
    transport_.open_calls_.erase(&context_);
  }

  void Start() {
    stream_ = transport_.stubs_[endpoint_].PrepareCall(&context_, spec_.method, transport_.loop_.queue());
    stream_->StartCall(Tag(start_));
    const std::lock_guard lock(transport_.mutex_);
    transport_.open_calls_.insert(&context_);
    if (!transport_.status_.ok()) context_.TryCancel();
  }

  bool writable() const override { return writable_; }
  void Write(const MessageLite& message) override {
    writable_ = false;
    stream_->Write(message, Tag(write_));
  }
  void ReadNext() override { stream_->Read(spec_.inbox.get(), Tag(read_)); }
  void Abandon() override {
    abandoned_ = true;
    context_.TryCancel();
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
    transport_.last_to_answer_.store(endpoint_, std::memory_order_relaxed);
    if (!abandoned_) spec_.on_response();
  }
  void Finish() {
    finishing_ = true;
    writable_ = false;
    stream_->Finish(&status_, Tag(finish_));
  }
  void OnFinished() {
    if (!abandoned_) spec_.on_end(transport_.Explain(endpoint_, status_));
  }

  GrpcTransport& transport_;
  const size_t endpoint_;
  const CallSpec spec_;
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

GrpcTransport::GrpcTransport(std::vector<std::string> endpoints, ClientOptions options)
    : endpoints_(std::move(endpoints)), options_(std::move(options)) {
  for (std::string& endpoint : endpoints_) absl::StripAsciiWhitespace(&endpoint);
  status_ = CheckConfiguration(endpoints_, options_);
  if (!status_.ok()) return;
  const std::shared_ptr<grpc::ChannelCredentials> credentials = Credentials(options_.tls);
  for (const std::string& endpoint : endpoints_) {
    stubs_.emplace_back(grpc::CreateCustomChannel("dns:///" + endpoint, credentials, Arguments(endpoint)));
  }
}

std::shared_ptr<Call> GrpcTransport::Open(size_t endpoint, CallSpec spec) {
  auto call = std::make_shared<GrpcCall>(*this, endpoint, std::move(spec));
  call->Start();
  return call;
}

void GrpcTransport::Close() {
  const std::lock_guard lock(mutex_);
  status_.Update(ClosedError());
  for (grpc::ClientContext* context : open_calls_) context->TryCancel();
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

  if (!options_.tls.empty() && BootTime() - tls_checked_at_ > absl::Seconds(kTlsReloadSeconds)) {
    tls_checked_at_ = BootTime();
    tls_status_ = CheckTlsFiles(options_.tls);
  }
  if (!tls_status_.ok()) return {code, tls_status_.message()};
  return {code, ExplainConnectionFailure(text, options_.tls)};
}

}  // namespace

std::shared_ptr<Transport> Transport::Create(std::vector<std::string> endpoints, ClientOptions options) {
  return std::make_shared<GrpcTransport>(std::move(endpoints), std::move(options));
}

}  // namespace epochcast::client
