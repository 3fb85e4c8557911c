// One node in this process, spoken to with stock stubs.
#include "service/node.h"

#include <netinet/in.h>
#include <unistd.h>

#include <deque>
#include <fstream>
#include <future>
#include <limits>
#include <sstream>
#include <thread>

#include "client/tls_files.h"
#include "core/membership/handshake.h"
#include "epochcast/internal/peer_service.grpc.pb.h"
#include "epochcast/v1/admin.grpc.pb.h"
#include "epochcast/v1/broadcast.grpc.pb.h"
#include "epochcast/v1/epoch.grpc.pb.h"
#include "gmock/gmock.h"
#include "grpcpp/grpcpp.h"
#include "health.pb.h"
#include "service/codec.h"
#include "service/pieces.h"
#include "tests/persistence/scratch_directory.h"

namespace epochcast::service {
namespace {

using grpc::StatusCode;
using Channel = std::shared_ptr<grpc::Channel>;
using Health = grpc::health::v1::HealthCheckResponse;

MATCHER_P2(EndsWith, code, text, "") {
  *result_listener << arg.error_code() << ": " << arg.error_message();
  return arg.error_code() == code && arg.error_message().find(text) != std::string::npos;
}

// A port that stays bound, and so is nobody else's, but on which the node can still listen.
class ReservedPort {
 public:
  ReservedPort() {
    const int on = 1;
    setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    auto* generic = reinterpret_cast<sockaddr*>(&address_);
    socklen_t size = sizeof address_;
    EXPECT_TRUE(bind(socket_, generic, size) == 0 && getsockname(socket_, generic, &size) == 0);
  }
  ~ReservedPort() { close(socket_); }

  int descriptor() const { return socket_; }
  Address address() const { return {"127.0.0.1", ntohs(address_.sin_port)}; }

 private:
  const int socket_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address_{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
};

struct Context : grpc::ClientContext {
  Context() { set_deadline(std::chrono::system_clock::now() + std::chrono::minutes(1)); }
};

class NodeTest : public testing::Test {
 protected:
  NodeTest() {
    options_.config = {.members = {"n1"}, .self = core::Slot(1)};
    options_.data_dir = scratch_ / "data";
    options_.disk_reserve = 0;
    options_.listen = client_port_.address();
    options_.peer_listen = peer_port_.address();
  }
  ~NodeTest() override {
    if (!node_) return;
    node_->Stop();
    EXPECT_EQ(run_.get(), absl::OkStatus());
  }

  void AddAbsentPeer() { options_.config.members.AddFounder("n2", absent_port_.address().ToString()); }

  void UseTls() {
    const std::string command = MAKE_CERTS " " + (scratch_ / "tls").string() + " n1 n2 n3 --client app --client root";
    ASSERT_EQ(std::system((command + " >/dev/null").c_str()), 0);
    options_.tls = {scratch_ / "tls/n1.crt", scratch_ / "tls/n1.key", scratch_ / "tls/ca.crt"};
    options_.admins = {"root"};
  }

  void Start() { run_ = std::async(std::launch::async, &Node::Run, &node_.emplace(options_)); }

  Channel NewChannel(const ReservedPort& port, const std::string& certificate) const {
    const auto pem = [&](const std::string& name) {
      return (std::ostringstream() << std::ifstream(scratch_ / "tls" / name).rdbuf()).str();
    };
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt("grpc.testing.fixed_reconnect_backoff_ms", 500);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    return grpc::CreateCustomChannel(
        port.address().ToString(),
        certificate.empty()
            ? grpc::InsecureChannelCredentials()
            : grpc::SslCredentials({pem("ca.crt"), pem(certificate + ".key"), pem(certificate + ".crt")}),
        arguments);
  }

  Channel Connect(const ReservedPort& port, const std::string& certificate = "") const {
    Channel channel = NewChannel(port, certificate);
    EXPECT_TRUE(channel->WaitForConnected(Context().deadline()));
    return channel;
  }

  // Any method, with frames that need not be well formed.
  static auto RawCall(const Channel& channel, const char* method, Context& context) {
    using Bytes = grpc::ByteBuffer;
    return std::unique_ptr<grpc::ClientReaderWriter<Bytes, Bytes>>(
        grpc::internal::ClientReaderWriterFactory<Bytes, Bytes>::Create(
            channel.get(), {method, grpc::internal::RpcMethod::BIDI_STREAMING}, &context));
  }

  static grpc::ByteBuffer Garbage() {
    const grpc::Slice slice(std::string("\xff\xff"));
    return {&slice, 1};
  }

  // Whether the node's health is `wanted`, or becomes so.
  static bool AwaitHealth(const Channel& channel, Health::ServingStatus wanted, const std::string& service = "") {
    Context context;
    const auto watch = RawCall(channel, "/grpc.health.v1.Health/Watch", context);
    grpc::health::v1::HealthCheckRequest request;
    request.set_service(service);
    watch->WriteLast(Encode(request), {});
    Health health;
    for (grpc::ByteBuffer frame; health.status() != wanted && watch->Read(&frame);) Decode(frame, health);
    context.TryCancel();
    return health.status() == wanted;
  }

  Channel StartAndAwaitReady(const std::string& certificate = "") {
    Start();
    Channel channel = Connect(client_port_, certificate);
    EXPECT_TRUE(AwaitHealth(channel, Health::SERVING));
    return channel;
  }

  grpc::ByteBuffer HelloFromPeer() const {
    core::Config config = options_.config;
    config.self = core::Slot(2);
    internal::ControlFrame frame;
    *frame.mutable_hello() = core::MakeHello(config, {}, "n1");
    return Encode(frame);
  }

  // Opens a link, says all of `frames`, and returns how the node ends it.
  grpc::Status Link(const std::vector<grpc::ByteBuffer>& frames, const std::string& certificate = "") const {
    const Channel channel = Connect(peer_port_, certificate);
    while (true) {
      Context context;
      const auto link = RawCall(channel, "/epochcast.internal.PeerService/Control", context);
      for (const grpc::ByteBuffer& frame : frames) link->Write(frame);
      link->WritesDone();
      for (grpc::ByteBuffer frame; link->Read(&frame);) {
      }
      // The node's own dial may have been under way.
      if (grpc::Status status = link->Finish(); status.error_code() != StatusCode::ALREADY_EXISTS) return status;
    }
  }

  ScratchDirectory scratch_;
  ReservedPort client_port_;
  ReservedPort peer_port_;
  ReservedPort absent_port_;
  NodeOptions options_;
  std::optional<Node> node_;
  std::future<absl::Status> run_;
};

TEST(Codec, APeerFrameReadsBackWithItsBatches) {
  core::OutgoingReplication outgoing;
  outgoing.message.set_kept_bytes(7);
  internal::ReplicateFrame expected;
  *expected.mutable_message() = outgoing.message;
  for (const size_t size : {1, 127, 128, 5000, 4096, 3, 3 << 20}) {
    internal::Batch& batch = *expected.mutable_message()->add_batches();
    batch.mutable_header()->set_first_seq(size);
    batch.set_body(std::string(size, static_cast<char>(size)));
    outgoing.batches.push_back(std::make_shared<internal::Batch>(batch));
  }
  grpc::ByteBuffer frame = EncodePeerFrame(std::exchange(outgoing, {}));

  // On its way it is cut into pieces, each of which is a frame too.
  PieceJoiner joiner;
  std::vector<grpc::ByteBuffer> pieces = CutIntoPieces(frame);
  internal::ReplicateFrame decoded;
  for (grpc::ByteBuffer& piece : pieces) {
    ASSERT_TRUE(Decode(piece, decoded));
    const bool last = &piece == &pieces.back();
    EXPECT_THAT((last ? decoded.last_piece() : decoded.piece()).size(),
                testing::AllOf(testing::Gt(0), testing::Lt(2 * kPieceBytes)));
    ASSERT_EQ(joiner.Add(piece), last ? PieceJoiner::Result::kWhole : PieceJoiner::Result::kUnfinished);
  }
  frame = pieces.back();
  ASSERT_TRUE(Decode(frame, decoded));
  EXPECT_TRUE(decoded.SerializeAsString() == expected.SerializeAsString());
}

TEST_F(NodeTest, AnOversizedRequestIsToldTheLimit) {
  const auto stub = v1::BroadcastService::NewStub(StartAndAwaitReady());
  for (const size_t size : {3 * core::kMiB + 1, 20 * core::kMiB}) {
    Context context;
    v1::BroadcastRequest request;
    v1::BroadcastResponse response;
    request.set_payload(std::string(size, 'x'));
    EXPECT_THAT(stub->Broadcast(&context, request, &response), EndsWith(StatusCode::INVALID_ARGUMENT, "3 MiB"));
  }
}

TEST_F(NodeTest, AMalformedRequestEndsAStreamOnlyAfterEarlierAcknowledgements) {
  const Channel channel = StartAndAwaitReady();
  Context context;
  const auto stream = RawCall(channel, "/epochcast.v1.BroadcastService/BroadcastStream", context);
  v1::BroadcastStreamRequest request;
  request.add_publications()->add_payloads("sound");
  stream->Write(Encode(request));
  stream->Write(Garbage());

  grpc::ByteBuffer frame;
  EXPECT_TRUE(stream->Read(&frame));
  EXPECT_FALSE(stream->Read(&frame));
  EXPECT_THAT(stream->Finish(), EndsWith(StatusCode::INVALID_ARGUMENT, "not a well-formed"));
}

TEST_F(NodeTest, ACallWithoutARequestBroadcastsNothing) {
  const Channel channel = StartAndAwaitReady();
  Context context;
  const auto call = RawCall(channel, "/epochcast.v1.BroadcastService/Broadcast", context);
  call->WritesDone();
  grpc::ByteBuffer frame;
  EXPECT_FALSE(call->Read(&frame));
  EXPECT_FALSE(call->Finish().ok());

  Context reading;
  v1::SubscribeRequest request;
  request.set_no_follow(true);
  const auto subscription = v1::BroadcastService::NewStub(channel)->Subscribe(&reading, request);
  for (v1::SubscribeResponse page; subscription->Read(&page);) EXPECT_EQ(page.delivers_size(), 0);
  EXPECT_THAT(subscription->Finish(), EndsWith(StatusCode::OK, ""));
}

TEST_F(NodeTest, StoppingEndsStreamsAsUnavailable) {
  const auto stub = v1::BroadcastService::NewStub(StartAndAwaitReady());
  Context context;
  const auto subscription = stub->Subscribe(&context, {});
  v1::SubscribeResponse page;
  ASSERT_TRUE(subscription->Read(&page));
  node_->Stop();
  while (subscription->Read(&page)) {
  }
  EXPECT_EQ(subscription->Finish().error_code(), StatusCode::UNAVAILABLE);
}

TEST_F(NodeTest, TheStreamAfterTheLimitIsRefusedUntilOneEnds) {
  const auto stub = v1::EpochService::NewStub(StartAndAwaitReady());
  struct Watcher {
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientReader<v1::WatchEpochsResponse>> stream;
  };
  std::deque<Watcher> watchers;
  const auto admitted = [&] {
    Watcher& watcher = watchers.emplace_back();
    watcher.stream = stub->WatchEpochs(&watcher.context, {});
    v1::WatchEpochsResponse first;
    return watcher.stream->Read(&first);
  };
  for (size_t i = 0; i < core::kMaxStreams; ++i) ASSERT_TRUE(admitted()) << i;
  ASSERT_FALSE(admitted());
  EXPECT_THAT(watchers.back().stream->Finish(), EndsWith(StatusCode::RESOURCE_EXHAUSTED, "10000 streams"));

  watchers.front().context.TryCancel();
  for (const auto deadline = Context().deadline(); !admitted();) ASSERT_LT(std::chrono::system_clock::now(), deadline);
}

TEST_F(NodeTest, IsNotServingWithoutItsPeers) {
  AddAbsentPeer();
  Start();
  const Channel channel = Connect(client_port_);
  // Any node is not serving at first, so ask once its absent peer is the cause.
  Context context;
  v1::BroadcastResponse response;
  EXPECT_THAT(v1::BroadcastService::NewStub(channel)->Broadcast(&context, {}, &response),
              EndsWith(StatusCode::UNAVAILABLE, "waits for n2"));
  EXPECT_TRUE(AwaitHealth(channel, Health::NOT_SERVING));
  EXPECT_TRUE(AwaitHealth(channel, Health::NOT_SERVING, "epochcast.v1.EpochService"));
}

// gRPC's pings can crash the process that sends them. This plays a peer's end of HTTP/2, and looks at each frame.
TEST_F(NodeTest, SendsNoPings) {
  AddAbsentPeer();
  ASSERT_EQ(listen(absent_port_.descriptor(), 8), 0);
  Start();
  const int link = accept(absent_port_.descriptor(), nullptr, nullptr);
  constexpr char kEmptySettings[9] = {0, 0, 0, 4};
  ASSERT_EQ(write(link, kEmptySettings, sizeof kEmptySettings), 9);

  // The node gives up on a silent peer after two seconds, and pings would begin after one.
  std::string heard;
  for (char byte = 0; read(link, &byte, 1) == 1;) heard += byte;
  close(link);
  constexpr size_t kPrefaceBytes = 24;
  constexpr char kHeaders = 1;
  constexpr char kPing = 6;
  std::string types;
  for (size_t at = kPrefaceBytes; at + 9 <= heard.size();) {
    types += heard[at + 3];
    at += 9 + (static_cast<uint8_t>(heard[at + 1]) << 8) + static_cast<uint8_t>(heard[at + 2]);
  }
  EXPECT_THAT(types, testing::AllOf(testing::Contains(kHeaders), testing::Not(testing::Contains(kPing))));
}

TEST_F(NodeTest, ARequestOfTooManyPartsIsToldTheLimit) {
  const auto stub = v1::BroadcastService::NewStub(StartAndAwaitReady());
  const auto send = [&](int publications, int payloads) {
    v1::BroadcastStreamRequest request;
    while (request.publications_size() < publications) {
      v1::Publication& publication = *request.add_publications();
      while (publication.payloads_size() < payloads) publication.add_payloads();
    }
    Context context;
    const auto stream = stub->BroadcastStream(&context);
    stream->WriteLast(request, {});
    for (v1::BroadcastStreamResponse response; stream->Read(&response);) {
    }
    return stream->Finish();
  };
  EXPECT_THAT(send(65'537, 1), EndsWith(StatusCode::INVALID_ARGUMENT, "65536 nested messages"));
  EXPECT_THAT(send(1, 262'144), EndsWith(StatusCode::INVALID_ARGUMENT, "262144 fields"));
  EXPECT_THAT(send(1, 262'143), EndsWith(StatusCode::OK, ""));
}

TEST_F(NodeTest, EachServiceHasItsOwnHealth) {
  options_.disk_reserve = std::numeric_limits<uint64_t>::max();
  Start();
  const Channel channel = Connect(client_port_);
  EXPECT_TRUE(AwaitHealth(channel, Health::SERVING, "epochcast.v1.EpochService"));
  EXPECT_TRUE(AwaitHealth(channel, Health::SERVING, "epochcast.v1.AdminService"));
  EXPECT_TRUE(AwaitHealth(channel, Health::NOT_SERVING, "epochcast.v1.BroadcastService"));
  EXPECT_TRUE(AwaitHealth(channel, Health::NOT_SERVING));
}

TEST_F(NodeTest, EachPortServesOnlyItsOwnServices) {
  StartAndAwaitReady();
  Context peer_call;
  EXPECT_EQ(internal::PeerService::NewStub(Connect(client_port_))->Control(&peer_call)->Finish().error_code(),
            StatusCode::UNIMPLEMENTED);
  Context client_call;
  v1::StatusResponse status;
  EXPECT_EQ(v1::AdminService::NewStub(Connect(peer_port_))->Status(&client_call, {}, &status).error_code(),
            StatusCode::UNIMPLEMENTED);
}

TEST_F(NodeTest, AMalformedPeerLosesOnlyItsLink) {
  AddAbsentPeer();
  Start();
  EXPECT_THAT(Link({Garbage()}), EndsWith(StatusCode::INVALID_ARGUMENT, "did not open with a Hello"));
  EXPECT_THAT(Link({HelloFromPeer(), Garbage()}), EndsWith(StatusCode::INVALID_ARGUMENT, "n2 sent a malformed"));
  EXPECT_THAT(Link({HelloFromPeer()}), EndsWith(StatusCode::OK, ""));
}

TEST_F(NodeTest, OnlyAMembersOwnCertificateCanSpeakForIt) {
  AddAbsentPeer();
  UseTls();
  Start();
  for (const char* other : {"app", "root", "n3", "n1"}) {
    EXPECT_THAT(Link({HelloFromPeer()}, other), EndsWith(StatusCode::PERMISSION_DENIED, "not that member")) << other;
  }
  EXPECT_THAT(Link({HelloFromPeer()}, "n2"), EndsWith(StatusCode::OK, ""));
}

TEST_F(NodeTest, OnlyAnAdminsCertificateCanTrimOrBackUp) {
  UseTls();
  StartAndAwaitReady("app");
  const auto statuses = [&](const std::string& certificate) {
    const auto stub = v1::AdminService::NewStub(Connect(client_port_, certificate));
    Context backup_call;
    const auto backup = stub->Backup(&backup_call, {});
    for (v1::BackupResponse chunk; backup->Read(&chunk);) {
    }
    Context trim_call;
    v1::TrimResponse trimmed;
    return std::pair(backup->Finish().error_code(), stub->Trim(&trim_call, {}, &trimmed).error_code());
  };
  EXPECT_EQ(statuses("app"), std::pair(StatusCode::PERMISSION_DENIED, StatusCode::PERMISSION_DENIED));
  EXPECT_EQ(statuses("n2"), std::pair(StatusCode::PERMISSION_DENIED, StatusCode::PERMISSION_DENIED));
  EXPECT_EQ(statuses("root"), std::pair(StatusCode::OK, StatusCode::INVALID_ARGUMENT));
}

TEST_F(NodeTest, KeepsItsLastSoundTlsFilesWhileARenewalIsHalfDone) {
  UseTls();
  std::filesystem::copy(scratch_ / "tls", scratch_ / "own");
  options_.tls = {scratch_ / "own/n1.crt", scratch_ / "own/n1.key", scratch_ / "own/ca.crt"};
  StartAndAwaitReady("app");

  const auto expect_new_connections_to_work = [&] {
    // Long enough for both readers of the files to have had a look.
    for (const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(2);
         std::chrono::steady_clock::now() < end; std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
      ASSERT_TRUE(AwaitHealth(Connect(client_port_, "app"), Health::SERVING));
    }
  };
  std::filesystem::resize_file(options_.tls.cert, 0);
  expect_new_connections_to_work();
  std::filesystem::copy(scratch_ / "tls/n2.crt", options_.tls.cert, std::filesystem::copy_options::overwrite_existing);
  std::filesystem::resize_file(options_.tls.ca, 100);
  expect_new_connections_to_work();
}

TEST_F(NodeTest, AnIntermediateCaAdmitsOnlyWhatItSigned) {
  const std::string script = "cd " + (scratch_ / "").string() + R"( && mkdir tls && cd tls
      issue() { name=$1; shift; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name \
                  -keyout $name.key -out $name.crt -addext subjectAltName=IP:127.0.0.1 "$@" 2>/dev/null; }
      issue root && issue ca -CA root.crt -CAkey root.key && issue other -CA root.crt -CAkey root.key &&
      issue n1 -CA ca.crt -CAkey ca.key && issue app -CA ca.crt -CAkey ca.key)";
  ASSERT_EQ(std::system(script.c_str()), 0);
  options_.tls = {scratch_ / "tls/n1.crt", scratch_ / "tls/n1.key", scratch_ / "tls/ca.crt"};
  ASSERT_EQ(CheckTlsFiles(options_.tls), absl::OkStatus());
  StartAndAwaitReady("app");

  Context context;
  v1::StatusResponse status;
  EXPECT_EQ(v1::AdminService::NewStub(NewChannel(client_port_, "other"))->Status(&context, {}, &status).error_code(),
            StatusCode::UNAVAILABLE);
}

TEST_F(NodeTest, DoesNotStartWithAnotherMembersCertificate) {
  AddAbsentPeer();
  UseTls();
  options_.tls = {scratch_ / "tls/n2.crt", scratch_ / "tls/n2.key", scratch_ / "tls/ca.crt"};
  EXPECT_THAT(std::string(Node(options_).Run().message()), testing::HasSubstr("n2.crt names"));
}

TEST_F(NodeTest, DoesNotListenBeyondLoopbackUnasked) {
  options_.listen.host = "0.0.0.0";
  EXPECT_THAT(std::string(Node(options_).Run().message()), testing::HasSubstr("--insecure"));
  EXPECT_FALSE(std::filesystem::exists(options_.data_dir));
}

TEST_F(NodeTest, DoesNotShareAPort) {
  StartAndAwaitReady();
  options_.data_dir = scratch_ / "other";
  EXPECT_THAT(std::string(Node(options_).Run().message()), testing::HasSubstr("already in use"));
}

}  // namespace
}  // namespace epochcast::service
