#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "core/config.h"
#include "core/effects.h"

namespace epochcast::service {

// How long a stopping lane gets to hand its work over.
inline constexpr core::Duration kHandoverTime = std::chrono::milliseconds(150);

// The world as one lane sees it: gRPC, RocksDB and the clocks in a node, and fakes in the simulator.
// No method calls back into the driver.
template <class Core>
class Host {
 public:
  virtual ~Host() = default;

  virtual core::Moment Now() = 0;
  // Applies the write after all earlier ones, and calls OnSynced once it is on disk. If that fails the node exits.
  virtual void Submit(core::Write write) = 0;
  // May drop the message.
  virtual void Send(const std::string& to, typename Core::Outgoing message) = 0;
  virtual void Indicate(core::CallId call, typename Core::Indication indication) = 0;
  // Calls OnOtherLane there, in order.
  virtual void TellOtherLane(core::LaneReport report) = 0;
  virtual void Log(const core::Notice& notice) = 0;
  // Stops both lanes, applies core::ForgetIdentity, and starts them again.
  virtual void RestartAsLearner() = 0;
  // Comes once after Stop. The node exits when both lanes have said so.
  virtual void OnStopped() = 0;
};

// Runs a core on a host. Give it every input that waits, then call Flush: batches form from whatever came between.
template <class Core>
class Driver {
 public:
  Driver(core::Config config, const core::KeyValueReader& store, Host<Core>& host)
      : host_(host), core_(std::move(config), store, host.Now()) {}

  void OnPeerMessage(const std::string& from, typename Core::Incoming&& message) {
    core_.OnPeerMessage(from, std::move(message), host_.Now());
  }
  void OnPeerProgress(const std::string& from) { core_.OnPeerProgress(from, host_.Now()); }
  void OnLinkUp(const std::string& peer) { core_.OnLinkUp(peer); }
  void OnOtherLane(const core::LaneReport& report) { core_.OnOtherLane(report); }
  void OnSynced(core::WriteId id) { core_.OnSynced(id, host_.Now()); }
  void OnRequest(core::CallId call, typename Core::Request request) {
    core_.OnRequest(call, std::move(request), host_.Now());
  }
  void Stop() {
    const core::Moment moment = host_.Now();
    core_.Stop(moment);
    stop_by_ = moment.now + kHandoverTime;
  }

  // Carries out every effect. Returns when to flush again if no input comes first, which may be at once.
  core::Instant Flush() {
    auto effects = core_.Poll(host_.Now());
    // The disk is slowest, so it starts first, and the network works while it syncs.
    if (!effects.write.empty()) host_.Submit(std::move(effects.write));
    for (auto& [to, message] : effects.sends) host_.Send(core_.membership().config().NameOf(to), std::move(message));
    for (auto& [to, message] : effects.sends_to_outdated) host_.Send(to, std::move(message));
    for (auto& [call, indication] : effects.indications) host_.Indicate(call, std::move(indication));
    if (effects.to_other_lane) host_.TellOtherLane(std::move(*effects.to_other_lane));
    for (const core::Notice& notice : effects.notices) host_.Log(notice);
    if (effects.store_is_stale) host_.RestartAsLearner();
    if (stop_by_ && (core_.stopped() || host_.Now().now >= *stop_by_)) {
      stop_by_.reset();
      host_.OnStopped();
    }
    if (stop_by_) effects.WakeBy(*stop_by_);
    return effects.wake_at;
  }

  Core& core() { return core_; }
  const Core& core() const { return core_; }

 private:
  Host<Core>& host_;
  Core core_;
  std::optional<core::Instant> stop_by_;
};

}  // namespace epochcast::service
