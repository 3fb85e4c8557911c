// Broadcast under faults of nodes, links and clients.

#include <array>
#include <thread>

#include "absl/strings/str_cat.h"
#include "epochcast/v1/broadcast.grpc.pb.h"
#include "gmock/gmock.h"
#include "tests/process/harness/election.h"
#include "tests/process/harness/stock_channel.h"
#include "tests/process/harness/workload.h"

namespace epochcast::process {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kBlocksPerMiB = 16;

std::string Block(size_t number) {
  std::string payload = absl::StrCat(number, ":");
  payload.resize(kMiB / kBlocksPerMiB, 'x');
  return payload;
}

// A MiB at a time, because retention never splits what a node has delivered in one step.
void BroadcastBlocks(Client client, size_t count) {
  for (size_t number = 0; number < count; ++number) {
    if (number % kBlocksPerMiB == 0) Must(client.Flush());
    Must(client.BroadcastAsync(Block(number)));
  }
  Must(client.Flush());
}

// Reads blocks until the subscription ends or has given `most`, and returns how many. They must count up from 0.
size_t ReadBlocks(Subscription& subscription, size_t most) {
  size_t count = 0;
  for (const Message* message = nullptr; count < most && (message = subscription.Next(absl::FromChrono(kPatience)));) {
    if (message->payload != Block(count++)) Abandon(absl::StrCat("block ", count - 1, " is missing"));
  }
  return count;
}

std::string NextPayload(Subscription& subscription, Where where = Where::current()) {
  const Message* message = subscription.Next(absl::FromChrono(kPatience));
  if (message == nullptr) Abandon("no message came: " + subscription.status().ToString(), where);
  return message->payload;
}

TEST(Broadcast, WithTwoOfThreeDownNothingIsAcknowledgedOrDeliveredAndTheClientSaysWhy) {
  Cluster cluster;
  std::atomic<bool> acknowledged = false;
  Client client = cluster["n1"].NewClient();
  Subscription subscription = client.Subscribe();
  cluster["n2"].Kill();
  cluster["n3"].Kill();

  Must(client.BroadcastAsync("early", {}, [&](const auto& receipt) { acknowledged = receipt.ok(); }));
  cluster["n1"].AwaitRefusal("no majority");
  const absl::Status status = cluster["n1"].NewClient(2s).Broadcast("late").status();

  EXPECT_TRUE(absl::IsUnavailable(status)) << status;
  EXPECT_THAT(status.ToString(), HasSubstr("no majority"));
  EXPECT_FALSE(acknowledged);
  EXPECT_EQ(subscription.Next(absl::Milliseconds(300)), nullptr);

  cluster["n2"].Start();
  Must(client.Flush());
  EXPECT_EQ(NextPayload(subscription), "early");
}

TEST(Broadcast, MessagesCrossACutLinkThroughTheThirdNode) {
  Cluster cluster;
  cluster.Cut(cluster["n1"], cluster["n3"]);

  const Receipt there = Must(cluster["n1"].NewClient().Broadcast("there"));
  Must(cluster["n3"].NewClient().Broadcast("and back", {.after = {there.Text()}}));

  for (Node* node : cluster.nodes()) EXPECT_THAT(Must(node->Read()), ElementsAre("there", "and back"));
}

TEST(Broadcast, AMemberThatWasAwayCountsAgainAndCatchesUpOnMoreThanAnyCacheHolds) {
  constexpr size_t kBlocks = 32 * kBlocksPerMiB;
  Cluster cluster;
  cluster["n3"].Kill();
  BroadcastBlocks(cluster["n1"].NewClient(), kBlocks);

  cluster["n1"].Kill();
  cluster["n3"].Start();

  Client client = cluster["n3"].NewClient();
  Subscription subscription = client.Subscribe();
  EXPECT_EQ(ReadBlocks(subscription, kBlocks), kBlocks);
  Must(client.Broadcast("n2 and n3 are a majority"));
}

// What a subscriber and a watcher on n1 do when `cut_off` leaves their sockets open.
void ExpectClientsToMoveOn(const std::function<void(Cluster&)>& cut_off) {
  Cluster cluster;
  Client client = cluster.ClientOf(cluster.nodes());
  Subscription subscription = client.Subscribe();
  EpochWatch watch = client.WatchEpochs({.election = "jobs"});
  Client elsewhere = cluster["n2"].NewClient();
  Must(elsewhere.Broadcast("before"));
  ASSERT_EQ(NextPayload(subscription), "before");
  ASSERT_NE(watch.Next(absl::FromChrono(kPatience)), nullptr);

  cut_off(cluster);
  Must(elsewhere.Broadcast("after"));
  const Campaign campaign = elsewhere.Campaign("jobs", {.value = "newcomer"});

  EXPECT_EQ(NextPayload(subscription), "after");
  Await("the watcher sees the new holder", [&] {
    const Epoch* epoch = watch.Next(absl::Milliseconds(100));
    return epoch != nullptr && epoch->holder == "newcomer";
  });
}

TEST(Streams, MoveOnFromANodeThatIsCutOffFromItsPeers) {
  ExpectClientsToMoveOn([](Cluster& cluster) { cluster.Isolate(cluster["n1"]); });
}

TEST(Streams, MoveOnFromANodeBehindABlackHole) {
  ExpectClientsToMoveOn([](Cluster& cluster) { cluster["n1"].client_link().Cut(); });
}

TEST(Streams, MoveOnFromAFrozenNode) {
  ExpectClientsToMoveOn([](Cluster& cluster) { cluster["n1"].process().Freeze(); });
}

TEST(Streams, WithNowhereToGoAreToldThatTheirNodeIsCutOff) {
  Cluster cluster;
  Client client = cluster["n1"].NewClient();
  Must(client.Broadcast("before"));
  Subscription subscription = client.Subscribe({.timeout = absl::Seconds(2)});
  EpochWatch watch = client.WatchEpochs({.timeout = absl::Seconds(2)});
  ASSERT_EQ(NextPayload(subscription), "before");
  bool has_leader = false;
  const auto keep_reading = [&] {
    EXPECT_EQ(subscription.Next(absl::Milliseconds(10)), nullptr);
    if (const Epoch* epoch = watch.Next(absl::Milliseconds(10))) has_leader = epoch->has_leader();
  };
  Await("there is a leader", [&] { return keep_reading(), has_leader; });

  cluster.Isolate(cluster["n1"]);

  Await("both streams end", [&] { return keep_reading(), subscription.ended() && watch.ended(); });
  EXPECT_FALSE(has_leader);
  EXPECT_THAT(subscription.status().ToString(), HasSubstr("no majority"));
  EXPECT_TRUE(absl::IsUnavailable(watch.status())) << watch.status();
}

TEST(Retention, AReaderThatFallsBehindGetsAnErrorAndNoGap) {
  // More than the node's cache and the connection hold together.
  constexpr size_t kBlocks = 48 * kBlocksPerMiB;
  Cluster cluster({.nodes = 1, .prepare = [](Node& node) { node.SetFlag("--retain-bytes", "1MiB"); }});
  Node& node = cluster["n1"];
  Client client = node.NewClient();
  Subscription laggard = client.Subscribe({.from = "now"});
  Subscription leaver = client.Subscribe({.from = "now"});
  const std::string saved_cursor = leaver.Cursor();
  leaver.Cancel();

  BroadcastBlocks(node.NewClient(), kBlocks);

  EXPECT_LT(ReadBlocks(laggard, kBlocks), kBlocks);
  EXPECT_TRUE(absl::IsOutOfRange(laggard.status())) << laggard.status();
  EXPECT_TRUE(absl::IsOutOfRange(node.Read(saved_cursor).status()));
}

TEST(Retention, AMemberThatFallsBehindReportsTheGapToo) {
  constexpr size_t kBlocks = 4 * kBlocksPerMiB;
  Cluster cluster({.prepare = [](Node& node) { node.SetFlag("--retain-bytes", "1MiB"); }});
  Node& laggard = cluster["n3"];
  const std::string saved_cursor = laggard.NewClient().Subscribe({.from = "now"}).Cursor();
  laggard.Kill();
  BroadcastBlocks(cluster["n1"].NewClient(), kBlocks);
  for (Node* node : cluster.Without(laggard)) {
    Await("old messages are dropped", [&] { return absl::IsOutOfRange(node->Read(saved_cursor).status()); });
  }

  cluster.StartAll();

  EXPECT_TRUE(absl::IsOutOfRange(laggard.Read(saved_cursor).status()));
  Await("it serves the newest messages", [&] {
    const Words kept = laggard.Read().value_or(Words());
    return !kept.empty() && kept.back() == Block(kBlocks - 1);
  });
}

TEST(Streams, AHundredThatStopReadingCostLittleMemoryAndHoldNobodyUp) {
  constexpr size_t kBlocks = 48 * kBlocksPerMiB;
  Cluster cluster({.nodes = 1});
  Node& node = cluster["n1"];
  // With small windows, what they do not read stays with the node.
  grpc::ChannelArguments small_windows;
  small_windows.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  const auto stub = v1::BroadcastService::NewStub(StockChannel(node.endpoint(), {}, small_windows));
  std::array<grpc::ClientContext, 100> contexts;
  std::vector<std::unique_ptr<grpc::ClientReader<v1::SubscribeResponse>>> stalled;
  for (grpc::ClientContext& context : contexts) {
    v1::SubscribeResponse opening;
    ASSERT_TRUE(stalled.emplace_back(stub->Subscribe(&context, {}))->Read(&opening));
  }
  Client client = node.NewClient();
  Subscription live = client.Subscribe({.from = "now"});

  BroadcastBlocks(node.NewClient(), kBlocks);

  EXPECT_EQ(ReadBlocks(live, kBlocks), kBlocks);
  // A queue for each would take 4,800 MiB.
  EXPECT_LT(node.process().peak_memory_bytes(), 384 * kMiB);
  size_t woken_to = 0;
  for (v1::SubscribeResponse response; woken_to < kBlocks && stalled.front()->Read(&response);) {
    for (const v1::Deliver& message : response.delivers()) ASSERT_TRUE(message.payload() == Block(woken_to++));
  }
  EXPECT_EQ(woken_to, kBlocks);
}

TEST(Retries, AMessageWhoseAcknowledgementIsLostIsDeliveredOnce) {
  Cluster cluster;
  bool duplicate = false;
  Client client = cluster.ClientOf(cluster.nodes());
  Must(client.Broadcast("first"));
  Relay& link = cluster["n1"].client_link();

  link.Cut(Relay::kReplies);
  Must(client.BroadcastAsync("second", {},
                             [&](const auto& receipt) { duplicate = receipt.ok() && receipt->duplicate; }));
  Await("n2 has delivered it", [&] { return Must(cluster["n2"].Read()).size() == 2; });
  link.Reset();
  Must(client.Flush());

  EXPECT_TRUE(duplicate);
  for (Node* node : cluster.nodes()) EXPECT_THAT(Must(node->Read()), ElementsAre("first", "second"));
}

TEST(Retries, AMessageWithCopiesInTwoLogsIsDeliveredOnce) {
  Cluster cluster;
  Client client = cluster.ClientOf(cluster.nodes());
  const Receipt first = Must(client.Broadcast("first"));

  cluster.Isolate(cluster["n1"]);
  const Receipt second = Must(client.Broadcast("second"));
  cluster.Heal();
  const Receipt third = Must(cluster["n1"].NewClient().Broadcast("third", {.after = {second.Text()}}));

  EXPECT_NE(second.origin, first.origin);
  EXPECT_EQ(third.seq, first.seq + 2) << "the log of n1 should hold a copy of the second";
  for (Node* node : cluster.nodes()) EXPECT_THAT(Must(node->Read()), ElementsAre("first", "second", "third"));
}

// By default a gRPC server hangs up at the fourth ping that comes with no data between.
void ExpectAnIdleStreamToSurvivePings(Duration interval) {
  Cluster cluster({.nodes = 1});
  const EpochRecorder watcher(cluster["n1"], {.election = "idle", .ping_every = interval});
  Await("the stream opens", [&] { return watcher.streams_opened() == 1; });

  std::this_thread::sleep_for(interval * 11 / 2);

  Client client = cluster["n1"].NewClient();
  const Campaign campaign = client.Campaign("idle");
  Await("the stream shows the holder", [&] { return watcher.current().has_leader(); });
  EXPECT_EQ(watcher.streams_opened(), 1);
}

TEST(Streams, StayWhenIdleAndPingedEverySecond) { ExpectAnIdleStreamToSurvivePings(1s); }

TEST(SlowStreams, StayWhenIdleAndPingedEveryTenSeconds) { ExpectAnIdleStreamToSurvivePings(10s); }

TEST(Members, StopCleanlyWhileSomePeersHangUpAndOneKeepsThemWaiting) {
  // A short lease makes heartbeats frequent.
  Cluster cluster({.nodes = 5, .lease = 100ms});
  // Until the handshake's timer has fired, it keeps the memory of a closed link from being freed.
  std::this_thread::sleep_for(2500ms);

  cluster["n1"].process().Freeze();

  for (Node* node : cluster.Without(cluster["n1"])) node->process().Stop();
}

TEST(Members, EachRejoinsFromANewAddress) {
  Cluster cluster;
  Workload workload(cluster);

  for (Node* mover : cluster.nodes()) {
    mover->Kill();
    workload.AwaitProgress();
    mover->ChangePeerPort();
    // The others' address for it is stale at first, as while its name still resolves to the old one.
    cluster.StartAll();
    for (const Node* peer : cluster.Without(*mover)) {
      cluster.PathBetween(*peer, *mover).Retarget(mover->peer_port().number());
    }
  }

  workload.AwaitProgress();
  workload.Finish();
}

}  // namespace
}  // namespace epochcast::process
