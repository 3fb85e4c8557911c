#include "core/broadcast/broadcast_core.h"
#include "core/broadcast/logs/payloads.h"
#include "gtest/gtest.h"
#include "tests/core/memory_store.h"

namespace epochcast::core {
namespace {

class CountingStore : public MemoryStore {
 public:
  void Scan(std::string_view prefix, std::string_view from, Visitor visit) const override {
    ++scans;
    MemoryStore::Scan(prefix, from, visit);
  }

  mutable size_t scans = 0;
};

// A cluster of one, in which one publisher has written to many origins. Each lookup of it seeks in all of them.
class LongLivedPublisher : public ::testing::Test {
 protected:
  static constexpr uint64_t kOrigins = 40;
  static constexpr size_t kStepsPerTurn = 50;

  LongLivedPublisher() {
    for (uint64_t boot = 1; boot <= kOrigins; ++boot) {
      Write forget_origin;
      forget_origin.Erase(keys::Of(keys::Kind::kOwnOrigin));
      store.Apply(forget_origin);
      node.emplace(
          Config{
              .members = {"a"}, .self = Slot(1), .boot_id = BootId(boot), .budgets = {.steps_per_turn = kStepsPerTurn}},
          store, moment);
      Run({});
      Run({Numbers(boot, boot)});
    }
  }

  static Publish Numbers(uint64_t first, uint64_t last) {
    Publish publish{.last = true};
    for (uint64_t number = first; number <= last; ++number) {
      AppendPayload("", publish.publications.emplace_back(Publication{.publisher = "p", .first_number = number}).body);
    }
    return publish;
  }

  // Runs the calls to their end, and returns the most scans that one poll made.
  size_t Run(std::vector<BroadcastRequest> requests) {
    for (BroadcastRequest& request : requests) node->OnRequest(++last_call, std::move(request), moment);
    size_t most = 0;
    size_t ended = 0;
    for (int poll = 0; poll < 200; ++poll) {
      moment.now += std::chrono::milliseconds(1);
      store.scans = 0;
      const BroadcastEffects effects = node->Poll(moment);
      most = std::max(most, store.scans);
      store.Apply(effects.write);
      if (!effects.write.empty()) node->OnSynced(effects.write.id, moment);
      for (const auto& [call, indication] : effects.indications) {
        if (std::holds_alternative<Page>(indication)) node->OnRequest(call, NextPage{}, moment);
        if (const auto* end = std::get_if<Ended>(&indication)) ended += end->status.ok();
      }
    }
    EXPECT_EQ(ended, requests.size());
    return most;
  }

  CountingStore store;
  Moment moment;
  std::optional<BroadcastCore> node;
  CallId last_call;
};

TEST_F(LongLivedPublisher, RetriesDoNotHoldUpTheNode) {
  EXPECT_LT(Run({Numbers(1, kOrigins)}), kStepsPerTurn + 2 * kOrigins);
}

TEST_F(LongLivedPublisher, NorDoSubscribersThatStartTogether) {
  EXPECT_LT(Run(std::vector<BroadcastRequest>(16, Subscribe{.no_follow = true})), 2 * (kStepsPerTurn + 2 * kOrigins));
}

}  // namespace
}  // namespace epochcast::core
