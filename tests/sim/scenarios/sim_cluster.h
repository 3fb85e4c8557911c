#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/sim/clients/candidate.h"
#include "tests/sim/clients/watcher.h"
#include "tests/sim/stage.h"

namespace epochcast::sim {

// The default lease, and so also how long it takes to find a member dead.
inline constexpr Duration kTimeout = 500ms;

// What has come of a call to the replicate lane so far.
struct Reply {
  std::vector<core::Position> acknowledged;
  std::vector<std::string> payloads;
  std::string cursor;
  std::optional<absl::Status> status;
  std::vector<uint64_t> indexes;  // Of what was acknowledged or read.
  std::vector<int64_t> times;
  bool fenced_out = false;
  core::Frontier folded;
  uint64_t folded_index = 0;
  core::Index name_generation;
  std::string fence;
  std::vector<core::FenceInfo> fences;
  std::vector<core::CursorInfo> cursors;
  core::MemberProgress progress;
};

// A simulated cluster for a test to tell a story with. Members go by their letter, and several by a string of them.
// The test fails if a checker objects to what happened. EPOCHCAST_TRACE=1 prints it, and 2 every message too.
class SimCluster {
 public:
  struct Unstarted {};

  // Runs until the cluster is founded and every node is ready.
  explicit SimCluster(const ClusterOptions& options = {}, uint64_t seed = 1);
  SimCluster(Unstarted, const ClusterOptions& options, uint64_t seed = 1);
  ~SimCluster();

  Node& operator[](char name) { return nodes()[Slot(name - 'A' + 1)]; }
  Cluster& nodes() { return stage_.cluster(); }
  World& world() { return world_; }
  static SlotSet Members(std::string_view names);

  void Start(std::string_view names);
  void Crash(std::string_view names);
  void Cut(std::string_view left, std::string_view right);
  void Heal() { nodes().network().Heal(); }
  void SetWeather(Weather weather);

  void RunFor(Duration span) { world_.RunFor(span); }
  // Both fail the test if it does not happen in time.
  void RunUntil(absl::FunctionRef<bool()> done, Duration limit = 10s);
  void RunUntilReady();
  // Until the running nodes have all delivered the same, and hold nothing more.
  void RunUntilQuiet();

  // These three return at once, and the reply fills as the cluster runs.
  const Reply& Send(char node, core::BroadcastRequest request);
  const Reply& Broadcast(char node, const std::string& payload, const std::string& key = "");
  const Reply& Publish(char node, const std::string& payload, core::Publication publication);
  // Runs until the call has ended.
  const Reply& Await(const Reply& reply);
  const Reply& Await(Reply&& reply) = delete;
  // Reads from `cursor` until the node has caught up.
  const Reply& ReadFrom(char node, const std::string& cursor);
  // What a subscriber gets from the node straight away.
  std::vector<std::string> Delivered(char node);
  // By its store, and so without running.
  bool HasDeliveredAny(char node);

  template <class Kind, class... Arguments>
  Kind& Add(std::string name, SlotSet endpoints, Arguments&&... arguments) {
    return stage_.Add<Kind>(std::move(name), endpoints, std::forward<Arguments>(arguments)...);
  }
  Watcher& Watch(char node, core::Watch watch = {});
  // A candidate that knows only the given nodes.
  Candidate& Campaign(std::string_view through, const std::string& election,
                      std::optional<Duration> ttl = std::nullopt);
  // The status that ends a call to the control lane, or OK if it stays open.
  absl::Status Refusal(char node, core::EpochRequest request);

 private:
  World world_;
  Stage stage_;
  std::deque<Reply> replies_;
  int candidates_ = 0;
};

}  // namespace epochcast::sim
