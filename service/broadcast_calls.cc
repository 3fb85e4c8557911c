#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "core/broadcast/publishing/fence.h"
#include "service/driver/translate.h"
#include "service/fence_right.h"
#include "service/memory_calls.h"

namespace epochcast::service {
namespace {

// All the calls on a thread share one message of each type, and with it the buffers of its payloads. Payloads of
// varying sizes make each of those grow, so the message starts afresh once enough has gone through it.
template <class Message>
Message& Reused(size_t bytes) {
  constexpr size_t kBytesPerLife = 16 * core::kMiB;
  thread_local Message message;
  thread_local size_t used = 0;
  used += bytes;
  if (used > kBytesPerLife) {
    Message().Swap(&message);
    used = bytes;
  }
  return message;
}

uint64_t MessagesIn(const core::Acknowledged& acknowledged) {
  uint64_t count = 0;
  for (const core::Acknowledgement& run : acknowledged.runs) count += run.count;
  return count;
}

class Publishing : public PublishingCall {
 public:
  using PublishingCall::PublishingCall;

 protected:
  template <class Message>
  absl::Status CheckRights(const Message& message) {
    const absl::Status topic = permit_.Check(Right::kPublish, message.topic());
    return topic.ok() ? fence_right_.Check(message.fence(), permit_, lane_) : topic;
  }

 private:
  FenceRight fence_right_;
};

class Broadcast final : public Publishing {
 public:
  using Publishing::Publishing;

 private:
  void OnOpen() override {
    began_ = BootTime();
    if (Require(permit_.CheckSome(Right::kPublish))) ReadInTurn();
  }

  void OnFrame(grpc::ByteBuffer& frame) override {
    if (ending()) return;
    auto& request = Reused<v1::BroadcastRequest>(frame.Length());
    if (Require(ParseInTurn(frame, request)) && Require(CheckRights(request))) Ask(ToCore(request));
  }

  void OnReadsEnd() override { End(absl::InvalidArgumentError("the call has no request")); }

  void OnAnswer(core::BroadcastIndication& indication) override {
    const auto& acknowledged = std::get<core::Acknowledged>(indication);
    if (acknowledged.runs.front().fenced_out) return End(core::FencedOut());
    auto& response = Reused<v1::BroadcastResponse>(0);
    Fill(acknowledged, response);
    Reply(Encode(response));
    node_.metrics.ObserveBroadcast(1, BootTime() - began_);
  }

  core::Instant began_;
};

class BroadcastStream final : public Publishing {
 public:
  using Publishing::Publishing;

 private:
  struct Unacknowledged {
    uint64_t through = 0;  // Counts the stream's messages.
    uint64_t messages = 0;
    core::Instant began;
  };

  // A client that does not read its acknowledgements is not heard either.
  static constexpr size_t kUnreadThatPauses = 16;

  void OnOpen() override {
    if (Require(permit_.CheckSome(Right::kPublish)) && TakeStreamSlot() && RequireMemory()) ReadInTurn();
  }

  void OnFrame(grpc::ByteBuffer& frame) override {
    if (ending() || has_sent_last_) return ReleaseRequest();
    auto& request = Reused<v1::BroadcastStreamRequest>(frame.Length());
    refusal_ = ParseInTurn(frame, request);
    // An error is about the first unacknowledged message, so it waits for those before it.
    if (!refusal_.ok()) return OnReadsEnd();
    if (permit_.restricted()) refusal_ = CutAtRefusal(*request.mutable_publications());
    if (!refusal_.ok() && request.publications().empty()) return OnReadsEnd();

    uint64_t messages = 0;
    for (const v1::Publication& publication : request.publications()) messages += publication.payloads_size();
    if (messages > 0) unacknowledged_.push_back({received_ += messages, messages, BootTime()});
    core::Publish publish = ToCore(request, /*first=*/!has_asked());
    publish.last = has_sent_last_ = !refusal_.ok();
    Ask(std::move(publish));
  }

  // Drops the first publication that is not allowed, and all after it.
  absl::Status CutAtRefusal(google::protobuf::RepeatedPtrField<v1::Publication>& publications) {
    for (int i = 0; i < publications.size(); ++i) {
      if (absl::Status allowed = CheckRights(publications.Get(i)); !allowed.ok()) {
        publications.DeleteSubrange(i, publications.size() - i);
        return allowed;
      }
    }
    return absl::OkStatus();
  }

  // Each message is checked as it comes, so the stream goes on while any could pass.
  void ReviewRights() override {
    if (has_sent_last_) return;
    refusal_ = permit_.CheckSome(Right::kPublish);
    if (!refusal_.ok()) OnReadsEnd();
  }

  void OnReadsEnd() override {
    if (std::exchange(has_sent_last_, true)) return;
    ReleaseRequest();
    has_asked() ? Ask(core::Publish{.first = false, .last = true}) : End(refusal_);
  }
  void OnDrained() override { ReadIfWanted(); }
  void OnEnded(absl::Status status) override { End(status.ok() ? refusal_ : std::move(status)); }

  void OnAnswer(core::BroadcastIndication& indication) override {
    const auto* acknowledged = std::get_if<core::Acknowledged>(&indication);
    if (acknowledged == nullptr) {
      wants_more_ = true;
      ReleaseRequest();
      return ReadIfWanted();
    }
    auto& response = Reused<v1::BroadcastStreamResponse>(0);
    Fill(*acknowledged, response);
    Write(Encode(response));
    acknowledged_ += MessagesIn(*acknowledged);
    for (; !unacknowledged_.empty() && unacknowledged_.front().through <= acknowledged_; unacknowledged_.pop_front()) {
      node_.metrics.ObserveBroadcast(unacknowledged_.front().messages, BootTime() - unacknowledged_.front().began);
    }
  }

  void ReadIfWanted() {
    if (!has_sent_last_ && queued_frames() < kUnreadThatPauses && std::exchange(wants_more_, false)) ReadInTurn();
  }

  bool wants_more_ = false;
  bool has_sent_last_ = false;
  absl::Status refusal_;
  uint64_t received_ = 0;
  uint64_t acknowledged_ = 0;
  std::deque<Unacknowledged> unacknowledged_;
};

class Subscribe final : public PagingCall {
 public:
  using PagingCall::PagingCall;

 private:
  using Topics = std::vector<std::string>;

  void OnOpen() override {
    v1::SubscribeRequest request;
    if (!TakeRequest(request) || !TakeStreamSlot() || !RequireMemory()) return;
    if (!v1::Order_IsValid(request.order()))
      return End(absl::InvalidArgumentError("the order is unknown to this node"));
    compact_cursors_ = request.compact_cursors();
    core::Subscribe subscribe = ToCore(request);
    if (permit_.restricted()) {
      name_ = subscribe.name;
      asked_ = subscribe.topics;
      absl::StatusOr<Topics> allowed = AllowedTopics();
      if (!Require(allowed.status())) return;
      subscribe.topics = granted_ = *std::move(allowed);
    }
    AskInTurn(std::move(subscribe));
  }

  absl::StatusOr<Topics> AllowedTopics() {
    const absl::Status named = name_.empty() ? absl::OkStatus() : permit_.Check(Right::kCursor, name_);
    return named.ok() ? permit_.FilterFor(asked_) : named;
  }

  void ReviewRights() override {
    const absl::StatusOr<Topics> allowed = AllowedTopics();
    if (!Require(allowed.status()) || *allowed == granted_) return;
    if (Require(permit_.CheckReadable(granted_))) {
      End(absl::UnavailableError("the client may now read more topics; resume from the last cursor to get them"));
    }
  }

  void Send(const core::Page& page, size_t bytes) override {
    auto& response = Reused<v1::SubscribeResponse>(bytes);
    Fill(page, compact_cursors_, response);
    Write(Encode(response));
    node_.metrics.CountDeliveries(response.delivers_size());
  }

  bool compact_cursors_ = false;
  // Only under `--access`.
  std::string name_;
  Topics asked_;
  Topics granted_;
};

}  // namespace

void ServeBroadcasts(ReplicateLane& lane) {
  Serve<Broadcast, /*kBacklog=*/128>(kBroadcastService, "Broadcast", lane);
  Serve<BroadcastStream>(kBroadcastService, "BroadcastStream", lane);
  Serve<Subscribe>(kBroadcastService, "Subscribe", lane);
}

}  // namespace epochcast::service
