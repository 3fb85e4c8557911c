#include "tests/fuzz/recording.h"

#include <array>

#include "core/broadcast/broadcast_core.h"
#include "core/broadcast/logs/payloads.h"
#include "core/epoch/epoch_core.h"

namespace epochcast::fuzz {
namespace {

using core::CallId;
using core::Slot;

core::Config ConfigOf(uint32_t slot) {
  return {.members = {"a", "b"}, .self = Slot(slot), .boot_id = core::BootId(slot), .retain_bytes = 2 * core::kKiB};
}

internal::Heartbeat OnTheWire(internal::Heartbeat heartbeat) { return heartbeat; }

internal::Replication OnTheWire(core::OutgoingReplication outgoing) {
  for (const core::BatchPtr& batch : outgoing.batches) *outgoing.message.add_batches() = *batch;
  return std::move(outgoing.message);
}

// One lane of both members, on a perfect network and disk.
template <class Core>
class Pair {
 public:
  explicit Pair(std::array<core::MemoryStore, 2>& stores)
      : stores_(stores), cores_{Core(ConfigOf(1), stores[0], {}), Core(ConfigOf(2), stores[1], {})} {}

  Core& operator[](size_t index) { return cores_[index]; }

  void Step(core::Moment moment) {
    for (const uint32_t index : {0, 1}) {
      auto effects = cores_[index].Poll(moment);
      stores_[index].Apply(effects.write);
      if (!effects.write.empty()) cores_[index].OnSynced(effects.write.id, moment);
      for (auto& [to, outgoing] : effects.sends) {
        auto message = OnTheWire(std::move(outgoing));
        if (index == 1) heard.push_back(message.SerializeAsString());
        cores_[1 - index].OnPeerMessage(ConfigOf(index + 1).name(), std::move(message), moment);
      }
    }
  }

  std::vector<std::string> heard;

 private:
  std::array<core::MemoryStore, 2>& stores_;
  std::array<Core, 2> cores_;
};

core::Publish Numbered(const std::string& publisher, uint64_t number) {
  core::Publication publication{.topic = "topic", .publisher = publisher, .first_number = number};
  core::AppendPayload("payload", publication.body);
  return {.publications = {std::move(publication)}, .last = true};
}

Recording Run() {
  std::array<core::MemoryStore, 2> stores;
  Pair<core::EpochCore> epochs(stores);
  Pair<core::BroadcastCore> broadcasts(stores);
  Recording recording{.config = ConfigOf(1)};
  core::Moment& moment = recording.end;
  const auto run = [&] {
    for (int step = 0; step < 12; ++step) {
      moment.now += std::chrono::milliseconds(2);
      epochs.Step(moment);
      broadcasts.Step(moment);
    }
  };

  run();
  for (uint64_t number = 1; number <= 8; ++number) {
    if (number == 8) {
      recording.midway = stores[0];
      epochs.heard.clear();
      broadcasts.heard.clear();
      epochs[1].OnRequest(CallId(1), core::Join{.election = "job", .value = "value"}, moment);
    }
    for (const size_t index : {0, 1})
      broadcasts[index].OnRequest(CallId(number), Numbered(index == 0 ? "p" : "q", number), moment);
    run();
  }
  recording.final = stores[0];
  recording.heartbeats = std::move(epochs.heard);
  recording.replications = std::move(broadcasts.heard);
  return recording;
}

}  // namespace

const Recording& Record() {
  static const Recording kRecording = Run();
  return kRecording;
}

}  // namespace epochcast::fuzz
