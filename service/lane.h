#pragma once

#include <functional>
#include <future>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/broadcast/broadcast_core.h"
#include "core/epoch/epoch_core.h"
#include "epochcast/internal/peer_service.pb.h"
#include "service/clock.h"
#include "service/codec.h"
#include "service/driver/driver.h"
#include "service/event_loop.h"
#include "service/memory/lane_memory.h"
#include "service/node_context.h"
#include "service/peer_links.h"

namespace epochcast::service {

void LogNotice(const core::Notice& notice);

// How a core's messages travel.
template <class Core>
struct PeerProtocol;

template <>
struct PeerProtocol<core::EpochCore> {
  using Frame = internal::ControlFrame;
  static constexpr char kMethod[] = "Control";
  static bool Replaceable(const internal::Heartbeat& heartbeat) { return !heartbeat.piece().awaited(); }
};

template <>
struct PeerProtocol<core::BroadcastCore> {
  using Frame = internal::ReplicateFrame;
  static constexpr char kMethod[] = "Replicate";
  static bool Replaceable(const core::OutgoingReplication& outgoing) {
    const internal::Replication& message = outgoing.message;
    return outgoing.batches.empty() && message.order().entries().empty() && !message.has_snapshot_request() &&
           !message.has_snapshot_part();
  }
};

// Hosts one core in a real node: its loop, its peer links and its clients' calls. All but loop().Post is for the thread
// that calls Run.
template <class Core>
class Lane final : Host<Core>, PeerLinks::User {
 public:
  class Caller {
   public:
    virtual ~Caller() = default;
    // Must not call the lane. After Ended the lane has forgotten the call.
    virtual void OnIndication(typename Core::Indication& indication) = 0;
  };

  Lane(NodeContext& node, grpc::ServerCompletionQueue& queue)
      : node_(node),
        loop_(queue),
        memory_(node.memory, loop_),
        links_(node, loop_, Protocol::kMethod, *this),
        driver_(node.config, node.store.records(), *this) {}

  // Returns after loop().Quit().
  template <class OtherCore>
  void Run(Lane<OtherCore>& other) {
    tell_other_lane_ = [&other](core::LaneReport report) {
      other.loop().Post([&other, report = std::move(report)] { other.input().OnOtherLane(report); });
    };
    links_.Start();
    loop_.Run([&] {
      FlushIfDue();
      return wake_at_;
    });
  }

  // For any thread, and only once. The result is ready when the core has handed its work over, or run out of time.
  std::future<void> Stop() {
    std::future<void> stopped = stopped_.get_future();
    loop_.Post([this] { input().Stop(); });
    return stopped;
  }

  core::CallId Open(Caller& caller) {
    callers_[++last_call_] = &caller;
    return last_call_;
  }
  void Request(core::CallId call, typename Core::Request request) { input().OnRequest(call, std::move(request)); }
  void Close(core::CallId call) {
    if (callers_.erase(call) != 0) Request(call, core::Close{});
  }

  // For giving the core an input.
  Driver<Core>& input() {
    wake_at_ = core::kLongAgo;
    return driver_;
  }
  // The core as of now, even if this thread has just slept through a deadline.
  const Core& Current() {
    if (FlushIfDue()) input();
    return driver_.core();
  }

  NodeContext& node() { return node_; }
  EventLoop& loop() { return loop_; }
  LaneMemory& memory() { return memory_; }
  PeerLinks& links() { return links_; }

 private:
  using Protocol = PeerProtocol<Core>;

  bool FlushIfDue() {
    if (BootTime() < wake_at_) return false;
    wake_at_ = driver_.Flush();
    links_.FollowMembers();
    return true;
  }

  core::Moment Now() override { return {BootTime(), ReadClock(CLOCK_REALTIME).count()}; }

  void Submit(core::Write write) override {
    const core::WriteId id = write.id;
    node_.store.Submit(std::move(write), [this, id] { loop_.Post([this, id] { input().OnSynced(id); }); });
  }

  void Send(const std::string& to, typename Core::Outgoing message) override {
    const bool replaceable = Protocol::Replaceable(message);
    links_.Send(to, EncodePeerFrame(std::move(message)), replaceable);
  }

  void Indicate(core::CallId call, typename Core::Indication indication) override {
    const auto found = callers_.find(call);
    if (found == callers_.end()) return;
    Caller& caller = *found->second;
    if (std::holds_alternative<core::Ended>(indication)) callers_.erase(found);
    caller.OnIndication(indication);
  }

  void TellOtherLane(core::LaneReport report) override { tell_other_lane_(std::move(report)); }
  void Log(const core::Notice& notice) override { LogNotice(notice); }
  void RestartAsLearner() override { node_.restart_as_learner(); }
  void OnStopped() override { stopped_.set_value(); }

  const core::Membership& membership() const override { return driver_.core().membership(); }
  void OnLinkUp(const std::string& peer) override { input().OnLinkUp(peer); }
  void OnLinkDown(const std::string& peer) override {
    if constexpr (std::is_same_v<Core, core::BroadcastCore>) input().core().OnLinkDown(peer);
  }
  void OnPeerProgress(const std::string& from) override {
    if constexpr (std::is_same_v<Core, core::BroadcastCore>) driver_.OnPeerProgress(from);
  }

  bool OnPeerFrame(const std::string& from, grpc::ByteBuffer& bytes) override {
    if (!Decode(bytes, frame_) || !frame_.has_message()) return false;
    if (links_.Believes(from, frame_.message().envelope()))
      input().OnPeerMessage(from, std::move(*frame_.mutable_message()));
    return true;
  }

  NodeContext& node_;
  EventLoop loop_;
  LaneMemory memory_;
  PeerLinks links_;
  Driver<Core> driver_;
  core::Instant wake_at_ = core::kLongAgo;
  typename Protocol::Frame frame_;
  absl::flat_hash_map<core::CallId, Caller*> callers_;
  core::CallId last_call_;
  std::function<void(core::LaneReport)> tell_other_lane_;
  std::promise<void> stopped_;
};

using ControlLane = Lane<core::EpochCore>;
using ReplicateLane = Lane<core::BroadcastCore>;

}  // namespace epochcast::service
