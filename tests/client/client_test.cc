// What the library does with no node to talk to.
#include "epochcast/client.h"

#include <netinet/in.h>
#include <openssl/crypto.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <future>

#include "absl/strings/str_cat.h"
#include "client/endpoint.h"
#include "client/tls_files.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace epochcast {
namespace {

using ::testing::ElementsAre;

MATCHER_P2(FailsWith, code, text, "") {
  return arg.code() == code && std::string(arg.message()).find(text) != std::string::npos;
}

auto IsInvalid(const char* text) { return FailsWith(absl::StatusCode::kInvalidArgument, text); }

// A loopback port that accepts connections and never answers, like a frozen node's.
class ClientTest : public ::testing::Test {
 protected:
  void SetUp() override {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    ASSERT_EQ(bind(socket_, reinterpret_cast<sockaddr*>(&address), size), 0);
    ASSERT_EQ(listen(socket_, 64), 0);
    ASSERT_EQ(getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size), 0);
    endpoint_ = absl::StrCat("127.0.0.1:", ntohs(address.sin_port));
  }
  ~ClientTest() override { close(socket_); }

  const int socket_ = socket(AF_INET, SOCK_STREAM, 0);
  std::string endpoint_;
};

TEST_F(ClientTest, ABadEndpointFailsEveryCall) {
  for (const char* endpoint :
       {"", "7401", "n1:", "n1:0", "n1:65536", "::1:7401", "[]", "[", "http://n1/v1", "a:1,b:2"}) {
    Client client({endpoint});
    EXPECT_THAT(client.configuration_status(), IsInvalid("HOST:PORT")) << endpoint;
    EXPECT_EQ(client.Broadcast("x").status(), client.configuration_status());
    EXPECT_EQ(client.Subscribe().status(), client.configuration_status());
    EXPECT_EQ(client.Campaign("e").WaitUntilElected().status(), client.configuration_status());
    EXPECT_EQ(client.Trim("c").at(0).oldest_cursor.status(), client.configuration_status());
  }
}

TEST_F(ClientTest, RefusesWhatIsPastALimitWithoutAskingANode) {
  Client client({endpoint_});
  const std::string long_name(256, 'n');
  EXPECT_THAT(client.BroadcastAsync(std::string(kMaxPayloadSize + 1, 'x')), IsInvalid("3 MiB"));
  EXPECT_THAT(client.BroadcastAsync("", {.topic = long_name}), IsInvalid("255"));
  EXPECT_THAT(client.BroadcastAsync("", {.topic = "a*"}), IsInvalid("*"));
  EXPECT_THAT(client.BroadcastAsync("", {.key = "\xff"}), IsInvalid("UTF-8"));
  EXPECT_THAT(client.Subscribe({.topics = std::vector<std::string>(1001)}).status(), IsInvalid("1000"));
  EXPECT_THAT(client.GetEpoch({.election = long_name}).status(), IsInvalid("255"));
  EXPECT_THAT(client.Campaign("").WaitUntilElected().status(), IsInvalid("empty"));
  EXPECT_THAT(client.Campaign("e", {.value = std::string(4097, 'v')}).WaitUntilElected().status(), IsInvalid("4096"));
  EXPECT_THAT(client.Campaign("e", {.ttl = absl::Seconds(61)}).WaitUntilElected().status(), IsInvalid("60s"));
}

TEST_F(ClientTest, EveryCallTimesOutAndNamesTheEndpoint) {
  const absl::Duration timeout = absl::Milliseconds(20);
  Client client({endpoint_}, {.timeout = timeout});
  const auto timed_out = FailsWith(absl::StatusCode::kUnavailable, endpoint_);
  EXPECT_THAT(client.Broadcast("x").status(), timed_out);
  EXPECT_TRUE(client.Flush().ok());
  ASSERT_TRUE(client.BroadcastAsync("x").ok());
  EXPECT_THAT(client.Flush(), timed_out);
  EXPECT_THAT(client.Subscribe({.from = "now", .follow = false}).status(), timed_out);
  EXPECT_THAT(client.GetEpoch().status(), timed_out);
  EXPECT_THAT(client.Status().status(), timed_out);
  EXPECT_THAT(client.Trim("c").at(0).oldest_cursor.status(), timed_out);
  EXPECT_THAT(client.Backup({}), timed_out);
  EXPECT_THAT(client.Campaign("e", {.timeout = timeout}).WaitUntilElected().status(), timed_out);
}

TEST_F(ClientTest, ClosingEndsEveryCallAndHandlesOutliveTheClient) {
  auto client = std::make_unique<Client>(std::vector{endpoint_},
                                         ClientOptions{.timeout = absl::InfiniteDuration(), .window_messages = 2});
  Subscription subscription = client->Subscribe();
  EpochWatch watch = client->WatchEpochs();
  Campaign campaign = client->Campaign("e");
  std::vector<int> cancelled;
  for (const int i : {1, 2}) {
    const auto note = [&, i](const auto& receipt) { cancelled.push_back(absl::IsCancelled(receipt.status()) ? i : 0); };
    ASSERT_TRUE(client->BroadcastAsync("x", {}, note).ok());
  }
  auto past_the_window = std::async(std::launch::async, [&] { return client->BroadcastAsync("x"); });
  auto reading = std::async(std::launch::async, [&] { return subscription.Next(); });

  client->Close();
  EXPECT_TRUE(absl::IsCancelled(past_the_window.get()));
  client.reset();
  EXPECT_THAT(cancelled, ElementsAre(1, 2));
  EXPECT_EQ(reading.get(), nullptr);
  EXPECT_EQ(watch.Next(), nullptr);
  EXPECT_TRUE(absl::IsCancelled(subscription.status()));
  EXPECT_TRUE(absl::IsCancelled(campaign.WaitUntilElected().status()));
}

TEST_F(ClientTest, WaitingInsideACompletionIsAnErrorAndNoDeadlock) {
  Client client({endpoint_}, {.timeout = absl::Milliseconds(20)});
  std::vector<absl::Status> statuses;
  const auto wait = [&](const auto& /*receipt*/) {
    statuses = {client.Broadcast("x").status(), client.Flush(), client.Status().status()};
  };
  ASSERT_TRUE(client.BroadcastAsync("x", {}, wait).ok());
  client.Flush().IgnoreError();
  const auto refused = FailsWith(absl::StatusCode::kFailedPrecondition, "I/O thread");
  EXPECT_THAT(statuses, ElementsAre(refused, refused, refused));
}

TEST_F(ClientTest, AnErrorThatEndsALoopUnseenIsNotSilent) {
  Client client({endpoint_}, {.timeout = absl::Milliseconds(20)});
  ::testing::internal::CaptureStderr();
  for (const Message& message : client.Subscribe({.follow = false})) ADD_FAILURE() << message.payload;
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), ::testing::HasSubstr("no working node"));
}

TEST(TlsClientDeathTest, OpenSslIsNotTornDownUnderThreadsThatStillRun) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto use_tls_and_exit = [] {
    const Client client({"127.0.0.1:1"}, {.tls = {.cert = "/dev/null", .key = "/dev/null", .ca = "/dev/null"}});
    OPENSSL_atexit([] { std::_Exit(3); });
    std::exit(0);
  };
  EXPECT_EXIT(use_tls_and_exit(), ::testing::ExitedWithCode(0), "");
}

TEST(ParseEndpoint, TakesWhatPeopleType) {
  const auto parse = [](const char* text) { return client::ParseEndpoint(text, /*has_tls=*/true).value().ToString(); };
  for (const char* text : {"n1", " n1:7401\r", "http://n1:7401", "HTTPS://n1/"}) EXPECT_EQ(parse(text), "n1:7401");
  EXPECT_EQ(parse("[::1]"), "[::1]:7401");
  EXPECT_EQ(parse("http://[fe80::1%eth0]:80/"), "[fe80::1%eth0]:80");
  EXPECT_THAT(client::ParseEndpoint("https://n1", /*has_tls=*/false).status(), IsInvalid("asks for TLS"));
}

TEST(ExplainConnectionFailure, NamesTheTlsFileConcerned) {
  using client::ExplainConnectionFailure;
  using ::testing::HasSubstr;
  const TlsFiles tls{.cert = "me.crt", .key = "me.key", .ca = "ca.crt"};
  EXPECT_THAT(ExplainConnectionFailure("SSL routines::certificate verify failed", tls), HasSubstr("ca.crt"));
  EXPECT_THAT(ExplainConnectionFailure("last error: Socket closed", tls), HasSubstr("me.crt"));
  EXPECT_THAT(ExplainConnectionFailure("last error: Socket closed", {}), HasSubstr("need TLS"));
  EXPECT_EQ(ExplainConnectionFailure("something new", tls), "something new");
}

TEST(TlsFiles, AnErrorNamesTheFileAndTheCause) {
  std::string directory = ::testing::TempDir() + "tls_files_XXXXXX";
  ASSERT_NE(mkdtemp(directory.data()), nullptr);
  const std::string script = absl::StrCat("cd '", directory, R"(' && exec 2>/dev/null &&
      for name in ca other; do
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name -keyout $name.key -out $name
      done &&
      openssl req -new -key other.key -subj /CN=client -out request &&
      openssl x509 -req -in request -CA ca -CAkey ca.key -days 1 -out good &&
      openssl x509 -req -in request -CA ca -CAkey ca.key -days 0 -out old)");
  ASSERT_EQ(std::system(script.c_str()), 0);
  const auto check = [&](const char* cert, const char* key, const char* ca) {
    return CheckTlsFiles({.cert = directory + cert, .key = directory + key, .ca = directory + ca});
  };
  const auto says = [](const char* text) { return FailsWith(absl::StatusCode::kFailedPrecondition, text); };

  EXPECT_EQ(check("/good", "/other.key", "/ca"), absl::OkStatus());
  EXPECT_THAT(check("/good", "/other.key", "/none"), says("/none cannot be read: No such file"));
  EXPECT_THAT(check("/request", "/other.key", "/ca"), says("/request holds no certificate"));
  EXPECT_THAT(check("/good", "/ca", "/ca"), says("/ca holds no private key"));
  EXPECT_THAT(check("/good", "/ca.key", "/ca"), says("/ca.key does not match"));
  EXPECT_THAT(check("/good", "/other.key", "/other"), says("/good is not signed by the CA"));
  EXPECT_THAT(check("/old", "/other.key", "/ca"), says("/old expired on"));
  EXPECT_THAT(CheckTlsFiles({.cert = "c", .ca = "a"}), IsInvalid("key is not given"));
  std::filesystem::remove_all(directory);
}

}  // namespace
}  // namespace epochcast
