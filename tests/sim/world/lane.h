#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/storage/keys.h"
#include "service/driver/driver.h"
#include "tests/sim/world/call.h"
#include "tests/sim/world/process.h"

namespace epochcast::sim {

// What the two lanes of a node share.
class Machine {
 public:
  virtual ~Machine() = default;

  virtual core::Moment Now() const = 0;
  virtual Time When(core::Instant instant) const = 0;
  virtual void Submit(core::Lane lane, core::Write write) = 0;
  virtual void TellOtherLane(core::Lane from, core::LaneReport report) = 0;
  virtual void Log(const core::Notice& notice) = 0;
  virtual void RestartAsLearner() = 0;
  virtual void OnLaneStopped() = 0;
};

// One thread of a node: the shipped driver and core, on a fake host. It outlasts the node's restarts.
template <class Core>
class Lane final : private service::Host<Core> {
 public:
  using Driver = service::Driver<Core>;

  struct Wiring {
    std::function<void(const std::string& to, typename Core::Outgoing&&)> send;
    // Sees each indication as it leaves the core.
    std::function<void(const typename Core::Indication&)> audit;
    std::function<void()> flushed = [] {};
  };

  Lane(World& world, Machine& machine, core::Lane which)
      : world_(world), machine_(machine), which_(which), process_(world), wake_(world, [this] { FlushAwake(); }) {}

  void Connect(Wiring wiring) { wiring_ = std::move(wiring); }

  // A core cannot be copied, so a snapshot of one needs a twin that has had the same inputs from the start.
  void Start(const core::Config& config, const core::KeyValueReader& store, bool with_twin) {
    service::Host<Core>& host = *this;
    driver_ = std::make_unique<Driver>(config, store, host);
    if (with_twin) twin_ = std::make_unique<Driver>(config, store, host);
    Input([](Driver&) {});
  }

  // Clients notice within `patience`.
  void Kill(Duration patience) {
    driver_.reset();
    twin_.reset();
    process_.Kill();
    wake_.Set(Time::max());
    for (const auto& [id, call] : std::exchange(calls_, {})) call->Break(patience);
  }

  void TakeSnapshot() {
    snapshot_ = {std::move(twin_), last_write_};
    for (const auto& [id, call] : calls_) snapshot_.calls.push_back(id);
  }

  // The disk goes back too, to the moment when the writes under way at the snapshot were done.
  void RevertToSnapshot() {
    Kill(1s);
    driver_ = std::move(snapshot_.driver);
    Input([write = snapshot_.last_write, calls = snapshot_.calls](Driver& driver) {
      driver.OnSynced(write);
      for (const core::CallId id : calls) driver.OnRequest(id, core::Close{});
    });
  }

  // Gives the driver an input, if it runs. Inputs that come close together share a flush.
  template <class Give>
  void Input(Give give) {
    if (!driver_) return;
    process_.Run([this, give = std::move(give)]() mutable {
      if (twin_) std::invoke(Give(give), *twin_);
      give(*driver_);
      idle_flushes_ = 0;
      if (std::exchange(flush_due_, true)) return;
      world_.After(world_.random().Between(1us, 60us), [this] {
        flush_due_ = false;
        FlushAwake();
      });
    });
  }

  std::shared_ptr<Call<Core>> Open(typename Core::Request request, typename Call<Core>::Listener listener) {
    const core::CallId id = ++last_call_;
    const auto to_node = [this, id](typename Core::Request sent) {
      Input([this, id, sent = std::move(sent)](Driver& driver) mutable {
        if (!calls_.contains(id)) return;
        if (std::holds_alternative<core::Close>(sent) && &driver == driver_.get()) calls_.erase(id);
        driver.OnRequest(id, std::move(sent));
      });
    };
    auto call = std::make_shared<Call<Core>>(world_, to_node, std::move(listener));
    call->Send(std::move(request));
    if (driver_) {
      calls_.emplace(id, call);
    } else {
      call->Break(1ms);
    }
    return call;
  }

  bool running() const { return driver_ != nullptr; }
  bool has_twin() const { return twin_ != nullptr; }
  const Core& core() const { return driver_->core(); }
  Process& process() { return process_; }
  const auto& calls() const { return calls_; }

 private:
  struct Snapshot {
    std::unique_ptr<Driver> driver;
    core::WriteId last_write;
    std::vector<core::CallId> calls;
  };

  // Far more than any piece of work here takes.
  static constexpr int kMostIdleFlushes = 20'000;

  void FlushAwake() {
    if (!driver_) return;
    process_.Run([this] {
      if (twin_) twin_->core().Poll(machine_.Now());
      const Time wake_at = machine_.When(driver_->Flush());
      wiring_.flushed();
      idle_flushes_ = wake_at <= world_.now() ? idle_flushes_ + 1 : 0;
      if (idle_flushes_ > kMostIdleFlushes) world_.Fail("a core asks to be polled at once, for ever");
      wake_.Set(std::max(wake_at, world_.now() + 1us));
    });
  }

  core::Moment Now() override { return machine_.Now(); }
  void Submit(core::Write write) override {
    last_write_ = write.id;
    machine_.Submit(which_, std::move(write));
  }
  void Send(const std::string& to, typename Core::Outgoing message) override { wiring_.send(to, std::move(message)); }
  void TellOtherLane(core::LaneReport report) override { machine_.TellOtherLane(which_, std::move(report)); }
  void Log(const core::Notice& notice) override { machine_.Log(notice); }
  void RestartAsLearner() override { machine_.RestartAsLearner(); }
  void OnStopped() override { machine_.OnLaneStopped(); }

  void Indicate(core::CallId id, typename Core::Indication indication) override {
    wiring_.audit(indication);
    const auto found = calls_.find(id);
    if (found == calls_.end()) return;
    const bool last = std::holds_alternative<core::Ended>(indication);
    found->second->Answer(std::move(indication));
    if (last) calls_.erase(found);
  }

  World& world_;
  Machine& machine_;
  core::Lane which_;
  Wiring wiring_;
  Process process_;
  Timer wake_;
  bool flush_due_ = false;
  int idle_flushes_ = 0;
  core::CallId last_call_;
  std::map<core::CallId, std::shared_ptr<Call<Core>>> calls_;
  core::WriteId last_write_;
  std::unique_ptr<Driver> driver_;
  std::unique_ptr<Driver> twin_;
  Snapshot snapshot_;
};

}  // namespace epochcast::sim
