#include <algorithm>
#include <future>

#include "absl/strings/str_cat.h"
#include "epochcast/v1/admin.pb.h"
#include "persistence/backup_format.h"
#include "service/api_call.h"
#include "service/driver/translate.h"
#include "service/random_id.h"

namespace epochcast::service {
namespace {

using AdminCall = CoreCall<core::BroadcastCore>;

v1::MemberState ToApi(core::MemberStatus::State state) {
  using State = core::MemberStatus::State;
  switch (state) {
    case State::kFounding:
      return v1::MEMBER_STATE_FOUNDING;
    case State::kLearner:
      return v1::MEMBER_STATE_LEARNER;
    case State::kVoter:
      return v1::MEMBER_STATE_VOTER;
    case State::kStalled:
      return v1::MEMBER_STATE_STALLED;
    case State::kFull:
      return v1::MEMBER_STATE_FULL;
    case State::kUnheard:
      break;
  }
  return v1::MEMBER_STATE_UNSPECIFIED;
}

v1::StatusResponse Describe(ReplicateLane& lane, const core::EpochStatus& epochs) {
  const core::BroadcastCore& core = lane.Current();
  const std::optional<core::Epoch>& epoch = epochs.epoch;
  const core::BroadcastStatus status = core.status();
  const core::Config config{.members = status.configuration, .self = status.self};
  v1::StatusResponse response;
  response.set_name(config.NameOf(config.self));
  response.set_version(EPOCHCAST_VERSION);
  if (core.cluster()) response.set_cluster_id(absl::StrCat(absl::Hex(core.cluster().value(), absl::kZeroPad16)));
  response.set_ready(status.ready.ok());
  response.set_reason(std::string(status.ready.message()));
  response.set_key_index_bytes(lane.node().store.key_index_bytes());
  response.set_elections_wait_micros(std::max(epochs.old_leases_left, core::Duration::zero()).count());
  if (epoch) response.set_epoch_ts(epoch->ts.value());
  for (const core::Slot slot : config.everyone()) {
    const core::MemberStatus& member = status.members[slot];
    v1::MemberStatus& out = *response.add_members();
    out.set_name(config.NameOf(slot));
    out.set_address(config.members[slot].address);
    out.set_version(lane.links().ReleaseOf(out.name()));
    out.set_standing(service::ToApi(config.members[slot].role));
    if (const auto trip = epochs.round_trips.find(out.name()); trip != epochs.round_trips.end()) {
      out.set_round_trip_micros(trip->second.count());
    }
    out.set_state(ToApi(member.state));
    for (const core::Slot other : member.reaches & config.everyone()) {
      if (other != slot) out.add_reaches(config.NameOf(other));
    }
    out.set_leader(epoch && epoch->leader == config.NameOf(slot));
    out.set_lag_bytes(member.lag_bytes);
    out.set_lag_unknown(member.lag_unknown);
    out.set_kept_bytes(member.kept_bytes);
    out.set_disk_free_bytes(member.disk_free_bytes);
  }
  return response;
}

class Status final : public AdminCall {
 public:
  Status(ReplicateLane& lane, ControlLane& control) : AdminCall(lane), control_(control) {}

 private:
  void OnOpen() override {
    if (v1::StatusRequest request; !TakeRequest(request)) return;
    const auto epochs = std::make_shared<core::EpochStatus>();
    EventLoop::Task reply = WhileOpen([this, epochs] { Reply(Encode(Describe(lane_, *epochs))); });
    control_.loop().Post([&control = control_, &home = loop_, epochs, reply = std::move(reply)] {
      *epochs = control.Current().status();
      home.Post(reply);
    });
  }

  ControlLane& control_;
};

class Trim final : public AdminCall {
 public:
  using AdminCall::AdminCall;

 private:
  void OnOpen() override {
    if (v1::TrimRequest request; RequireAdmin() && TakeRequest(request)) Ask(ToCore(request));
  }
  void OnAnswer(core::BroadcastIndication& indication) override { Fill(std::get<core::Page>(indication), response_); }
  void OnEnded(absl::Status status) override {
    if (Require(std::move(status))) Reply(Encode(response_));
  }

  v1::TrimResponse response_;
};

// Reads one chunk at a time, off the lane's thread, when the one before has left.
class Backup final : public AdminCall {
 public:
  explicit Backup(ReplicateLane& lane) : AdminCall(lane), claim_(memory_.backups, *this) {}

 private:
  // A snapshot keeps erased files on the disk, so a client may not sit on one.
  static constexpr std::chrono::minutes kPatience{1};

  void OnOpen() override {
    if (v1::BackupRequest request; RequireAdmin() && TakeRequest(request) && TakeStreamSlot()) Ask(core::CatchUp{});
  }

  void OnEnded(absl::Status status) override {
    if (!Require(std::move(status))) return;
    claim_.Await(LaneMemory::kBackupBytes, MemoryPool::Use::kWork, MemoryPool::Line::kHeavy, [this] { Start(); });
  }

  void OnGone() override { claim_.Release(); }

  void Start() {
    encoder_.emplace(node_.store.records(), RandomId());
    response_.set_estimated_bytes(node_.store.records().approximate_bytes());
    OnDrained();
    WatchProgress();
  }

  void OnDrained() override {
    ++chunks_;
    claim_.Hold(LaneMemory::kBackupBytes, MemoryPool::Use::kWork);
    chunk_ = std::async(std::launch::async, [this, send = WhileOpen([this] { Send(chunk_.get()); })] {
      std::string chunk = encoder_->NextChunk();
      loop_.Post(send);
      return chunk;
    });
  }

  void Send(std::string chunk) {
    claim_.Hold(LaneMemory::kBackupBytes, MemoryPool::Use::kUnsent);
    if (chunk.empty()) return End(absl::OkStatus());
    response_.set_chunk(std::move(chunk));
    Write(Encode(response_));
  }

  void WatchProgress() {
    loop_.After(kPatience, WhileOpen([this, before = chunks_] { chunks_ == before ? Cancel() : WatchProgress(); }));
  }

  MemoryPool::Claim claim_;
  std::optional<persistence::BackupEncoder> encoder_;
  v1::BackupResponse response_;
  uint64_t chunks_ = 0;
  std::future<std::string> chunk_;  // Last, because its destructor waits for the reading thread.
};

}  // namespace

void ServeAdmin(ReplicateLane& lane, ControlLane& control) {
  Serve<Status>(kAdminService, "Status", lane, control);
  ServeClients(lane);
  Serve<Trim>(kAdminService, "Trim", lane);
  Serve<Backup>(kAdminService, "Backup", lane);
}

}  // namespace epochcast::service
