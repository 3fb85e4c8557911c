// Broadcast, on members A to E unless a test says otherwise.
#include <algorithm>
#include <set>

#include "core/broadcast/logs/payloads.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "service/driver/translate.h"
#include "tests/sim/scenarios/sim_cluster.h"
#include "tests/sim/scenarios/status_is.h"

namespace epochcast::sim {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAreArray;

const std::string kFive = "ABCDE";

TEST(Broadcast, EachMessageArrivesOnceEverywhere) {
  for (const std::string senders : {"A", "AB", "ABCDE"}) {
    SimCluster cluster({.nodes = 5});
    std::vector<std::string> sent;
    for (const char sender : senders) cluster.Broadcast(sender, sent.emplace_back(std::string("from ") + sender));
    cluster.RunUntilQuiet();

    for (const char node : kFive) EXPECT_THAT(cluster.Delivered(node), UnorderedElementsAreArray(sent));
  }
}

TEST(Broadcast, OnePayloadTwiceIsTwoMessages) {
  SimCluster cluster({.nodes = 5});
  cluster.Broadcast('A', "again");
  cluster.Broadcast('A', "again");
  cluster.RunUntilQuiet();

  for (const char node : kFive) EXPECT_THAT(cluster.Delivered(node), ElementsAre("again", "again"));
}

TEST(Broadcast, MembersThatReturnDeliverWhatTheyMissed) {
  SimCluster cluster({.nodes = 5});
  cluster.Crash("DE");
  cluster.Await(cluster.Broadcast('A', "one"));
  cluster.Await(cluster.Broadcast('A', "two"));

  cluster.Start("DE");
  cluster.RunUntilQuiet();

  for (const char node : {'D', 'E'}) EXPECT_THAT(cluster.Delivered(node), ElementsAre("one", "two"));
}

TEST(Broadcast, AMessageOutlivesTheOnlyNodeThatDeliveredIt) {
  for (uint64_t seed = 1; seed <= 30; ++seed) {
    SCOPED_TRACE(seed);
    SimCluster cluster({.nodes = 5}, seed);
    cluster.SetWeather({.loss = 0.4});
    cluster.Broadcast('A', "hello");
    const auto first = [&] {
      return std::ranges::find_if(kFive, [&](char node) { return cluster.HasDeliveredAny(node); });
    };
    cluster.RunUntil([&] { return first() != kFive.end(); });
    ASSERT_NE(first(), kFive.end());

    cluster[*first()].Crash();
    cluster.RunUntilQuiet();

    for (const char node : kFive) {
      if (!cluster[node].running()) continue;
      EXPECT_THAT(cluster.Delivered(node), ElementsAre("hello"));
    }
  }
}

TEST(Broadcast, WhatWasDeliveredIsThereBeforeAnyTraffic) {
  SimCluster cluster({.nodes = 5});
  cluster.Broadcast('A', "hello");
  cluster.RunUntilQuiet();

  cluster.Crash("B");
  cluster.Cut("B", kFive);
  cluster.Start("B");

  EXPECT_THAT(cluster.Delivered('B'), ElementsAre("hello"));
}

TEST(Broadcast, AllAgreeOnAMessageWhoseSenderCrashed) {
  std::set<size_t> outcomes;
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    SCOPED_TRACE(seed);
    SimCluster cluster({.nodes = 5}, seed);
    cluster.RunFor(3s);
    cluster.SetWeather({.loss = 0.8});
    cluster['A'].CrashDuringNextWrite(core::Lane::kReplicate, Disk::Unsynced::kAnyPrefix);
    const Reply& reply = cluster.Await(cluster.Broadcast('A', "pending"));
    EXPECT_THAT(reply.acknowledged, IsEmpty());

    cluster.Heal();
    cluster.Start("A");
    cluster.RunUntilQuiet();

    const std::vector<std::string> delivered = cluster.Delivered('A');
    for (const char node : kFive) EXPECT_EQ(cluster.Delivered(node), delivered);
    outcomes.insert(delivered.size());
  }
  EXPECT_THAT(outcomes, ElementsAre(0, 1));
}

TEST(Broadcast, AReceiverThatDiesInAWriteStillDelivers) {
  SimCluster cluster({.nodes = 5});
  cluster.RunFor(3s);
  cluster['B'].CrashDuringNextWrite(core::Lane::kReplicate);
  cluster.Broadcast('A', "hello");
  cluster.RunUntil([&] { return !cluster['B'].running(); });
  EXPECT_FALSE(cluster.HasDeliveredAny('B'));

  cluster.Start("B");
  cluster.RunUntilQuiet();

  for (const char node : kFive) EXPECT_THAT(cluster.Delivered(node), ElementsAre("hello"));
}

TEST(Broadcast, MessagesAroundARestartHaveDifferentIdentities) {
  // With a member down, the sender cannot learn how much of its log there is.
  for (const char* down : {"", "E"}) {
    SimCluster cluster({.nodes = 5});
    const Reply& before = cluster.Await(cluster.Broadcast('A', "before"));
    cluster.Crash(std::string("A") + down);
    cluster.Start("A");
    cluster.RunFor(kTimeout);
    const Reply& after = cluster.Await(cluster.Broadcast('A', "after"));
    cluster.Start(down);
    cluster.RunUntilQuiet();

    ASSERT_EQ(after.acknowledged.size(), 1);
    EXPECT_NE(after.acknowledged, before.acknowledged);
    EXPECT_EQ(after.acknowledged[0].origin == before.acknowledged[0].origin, *down == '\0');
    for (const char node : kFive) EXPECT_THAT(cluster.Delivered(node), ElementsAre("before", "after"));
  }
}

TEST(Broadcast, AnOriginGoesOnOnlyAfterTheTailThatItForgot) {
  // One message per round trip, so that pulling the tail takes longer than asking for its length.
  SimCluster cluster({.nodes = 5, .config = {.budgets = {.batch_bytes = 1, .feed_bytes = 1}}});
  cluster.Await(cluster.Broadcast('A', "before"));
  cluster.RunFor(3s);
  cluster.Cut("AB", "CDE");
  cluster['A'].disk().Stall(50ms);
  std::vector<std::string> expected = {"before"};
  for (int i = 0; i < 10; ++i) cluster.Broadcast('A', expected.emplace_back("only on B"));
  cluster.RunFor(49ms);
  cluster.Crash("A");

  cluster.Heal();
  cluster.Start("A");
  EXPECT_EQ(cluster.Await(cluster.Broadcast('A', expected.emplace_back("after"))).status, absl::OkStatus());
  cluster.RunUntilQuiet();

  for (const char node : kFive) EXPECT_EQ(cluster.Delivered(node), expected);
}

TEST(Broadcast, NothingIsDeliveredWithoutAMajority) {
  for (const int nodes : {4, 5}) {
    SimCluster cluster({.nodes = nodes});
    cluster.Crash(kFive.substr(2, nodes - 2));
    const Reply& reply = cluster.Await(cluster.Broadcast('A', "hello"));
    cluster.RunFor(20 * kTimeout);
    EXPECT_THAT(reply.status, StatusIs(StatusCode::kUnavailable, "no majority"));
    for (const char node : {'A', 'B'}) EXPECT_THAT(cluster.Delivered(node), IsEmpty());

    cluster.Start("C");
    cluster.RunUntilQuiet();
    for (const char node : {'A', 'B', 'C'}) EXPECT_THAT(cluster.Delivered(node), ElementsAre("hello"));
  }
}

TEST(Broadcast, TenTimesTheMessagesTakeAtMostTenTimesTheWrites) {
  const auto writes_for = [](int messages) {
    SimCluster cluster({.nodes = 5});
    for (int i = 0; i < messages; ++i) cluster.Await(cluster.Broadcast('A', "hello"));
    cluster.RunUntilQuiet();
    size_t writes = 0;
    for (const Node& node : cluster.nodes()) writes += node.disk().writes(core::Lane::kReplicate);
    return writes;
  };
  EXPECT_LE(writes_for(200), 10 * writes_for(20));
}

TEST(Broadcast, APayloadCrossesEachLinkOnce) {
  SimCluster cluster({.nodes = 5});
  // Until the last link is up, a payload is rightly relayed.
  cluster.RunFor(kTimeout);
  int copies = 0;
  cluster.nodes().replicate_tap = [&](Slot, Slot, const auto& message) { copies += message.batches_size(); };
  for (int i = 0; i < 50; ++i) cluster.Await(cluster.Broadcast('A', "hello"));
  cluster.RunFor(10 * kTimeout);

  EXPECT_EQ(copies, 50 * 4);
}

TEST(Broadcast, ReachesANodeThatReachesOnlyOneOther) {
  SimCluster cluster({.nodes = 5});
  cluster.Cut("E", "ABC");
  cluster.Broadcast('A', "hello");
  cluster.RunUntilQuiet();

  EXPECT_THAT(cluster.Delivered('E'), ElementsAre("hello"));
}

TEST(Broadcast, AKeyIsOneMessageThroughAnyNode) {
  SimCluster cluster;
  cluster.Broadcast('A', "hello", "key");
  cluster.Broadcast('B', "hello", "key");
  cluster.RunUntilQuiet();

  EXPECT_EQ(cluster.Await(cluster.Broadcast('C', "hello", "key")).status, absl::OkStatus());
  EXPECT_THAT(cluster.Await(cluster.Broadcast('C', "other", "key")).status,
              StatusIs(StatusCode::kAlreadyExists, "key"));
  for (const char node : {'A', 'B', 'C'}) EXPECT_THAT(cluster.Delivered(node), ElementsAre("hello"));
}

TEST(Broadcast, CallsThatWaitForADeliveryDoNotKeepTheNodeBusy) {
  SimCluster cluster({.config = {.budgets = {.steps_per_turn = 2}}});
  cluster.Cut("C", "AB");
  core::Publication answer{.after_positions =
                               core::Frontier(cluster.Await(cluster.Broadcast('A', "question")).acknowledged)};
  core::AppendPayload("answer", answer.body);

  // The cluster fails the test if a core asks to be polled again and again.
  for (int i = 0; i < 3; ++i) cluster.Send('C', core::Publish{.publications = {answer}, .last = true});
  cluster.RunFor(kTimeout / 2);
  cluster.Heal();
  cluster.RunFor(kTimeout);

  EXPECT_THAT(cluster.Delivered('B'), ElementsAre("question", "answer", "answer", "answer"));
}

TEST(Broadcast, APileOfDuplicatesIsPushedBackAndItsAcknowledgementsFitInResponses) {
  constexpr int kRepeats = 100'000;
  SimCluster cluster;
  cluster.Await(cluster.Broadcast('A', "", "key"));
  core::Publication publication;
  core::AppendPayload("", publication.body);
  core::Publish publish{.publications = {publication}};
  publication.key = "key";
  publish.publications.insert(publish.publications.end(), kRepeats, publication);

  // The duplicates pile up behind the first message.
  for (Node& node : cluster.nodes()) node.disk().Stall(kTimeout);
  int acknowledged = 0;
  cluster['A'].replicate().Open(std::move(publish), [&](const core::BroadcastIndication& indication) {
    EXPECT_FALSE(std::holds_alternative<core::WantsMore>(indication) && acknowledged == 0);
    if (!std::holds_alternative<core::Acknowledged>(indication)) return;
    v1::BroadcastStreamResponse response;
    service::Fill(std::get<core::Acknowledged>(indication), response);
    EXPECT_LT(response.ByteSizeLong(), 4 * core::kMiB);
    acknowledged += response.acknowledgements_size();
  });
  cluster.RunUntil([&] { return acknowledged == 1 + kRepeats; });
}

TEST(Broadcast, LimitsGiveErrorsThatNameThem) {
  SimCluster cluster;
  const auto refusal = [&](core::Publication publication, size_t payload_bytes = 1) {
    core::AppendPayload(std::string(payload_bytes, 'x'), publication.body);
    return cluster.Await(cluster.Send('A', core::Publish{.publications = {publication}, .last = true})).status;
  };
  const std::string longest(core::kMaxNameBytes, 'x');

  EXPECT_THAT(refusal({}, core::kMaxPayloadBytes + 1), StatusIs(StatusCode::kInvalidArgument, "3 MiB"));
  EXPECT_THAT(refusal({.topic = longest + "x"}), StatusIs(StatusCode::kInvalidArgument, "255"));
  EXPECT_THAT(refusal({.key = longest + "x"}), StatusIs(StatusCode::kInvalidArgument, "255"));
  EXPECT_THAT(refusal({.publisher = longest + "x", .first_number = 1}), StatusIs(StatusCode::kInvalidArgument, "255"));
  EXPECT_THAT(refusal({.after = {"nonsense"}}), StatusIs(StatusCode::kInvalidArgument, "nonsense"));
  EXPECT_THAT(refusal({.publisher = "p", .first_number = 2}), StatusIs(StatusCode::kFailedPrecondition, "number"));
  const core::Subscribe many_topics{.topics = std::vector<std::string>(core::kMaxTopicFilters + 1, "t")};
  EXPECT_THAT(cluster.Await(cluster.Send('A', many_topics)).status, StatusIs(StatusCode::kInvalidArgument, "1000"));
  EXPECT_THAT(cluster.Delivered('A'), IsEmpty());

  EXPECT_EQ(refusal({.topic = longest, .key = longest}, core::kMaxPayloadBytes), absl::OkStatus());
  EXPECT_EQ(refusal({}, 0), absl::OkStatus());
}

}  // namespace
}  // namespace epochcast::sim
