#include <deque>

#include "core/broadcast/publishing/fence.h"
#include "service/driver/translate.h"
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

class Broadcast final : public PublishingCall {
 public:
  using PublishingCall::PublishingCall;

 private:
  void OnOpen() override {
    began_ = BootTime();
    ReadInTurn();
  }

  void OnFrame(grpc::ByteBuffer& frame) override {
    if (ending()) return;
    auto& request = Reused<v1::BroadcastRequest>(frame.Length());
    if (Require(ParseInTurn(frame, request))) Ask(ToCore(request));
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

class BroadcastStream final : public PublishingCall {
 public:
  using PublishingCall::PublishingCall;

 private:
  struct Unacknowledged {
    uint64_t through = 0;  // Counts the stream's messages.
    uint64_t messages = 0;
    core::Instant began;
  };

  // A client that does not read its acknowledgements is not heard either.
  static constexpr size_t kUnreadThatPauses = 16;

  void OnOpen() override {
    if (TakeStreamSlot() && RequireMemory()) ReadInTurn();
  }

  void OnFrame(grpc::ByteBuffer& frame) override {
    if (ending()) return;
    auto& request = Reused<v1::BroadcastStreamRequest>(frame.Length());
    refusal_ = ParseInTurn(frame, request);
    // An error is about the first unacknowledged message, so it waits for those before it.
    if (!refusal_.ok()) return OnReadsEnd();

    uint64_t messages = 0;
    for (const v1::Publication& publication : request.publications()) messages += publication.payloads_size();
    if (messages > 0) unacknowledged_.push_back({received_ += messages, messages, BootTime()});
    Ask(ToCore(request, /*first=*/!has_asked()));
  }

  void OnReadsEnd() override {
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
    if (queued_frames() < kUnreadThatPauses && std::exchange(wants_more_, false)) ReadInTurn();
  }

  bool wants_more_ = false;
  absl::Status refusal_;
  uint64_t received_ = 0;
  uint64_t acknowledged_ = 0;
  std::deque<Unacknowledged> unacknowledged_;
};

class Subscribe final : public PagingCall {
 public:
  using PagingCall::PagingCall;

 private:
  void OnOpen() override {
    v1::SubscribeRequest request;
    if (!TakeRequest(request) || !TakeStreamSlot() || !RequireMemory()) return;
    if (!v1::Order_IsValid(request.order()))
      return End(absl::InvalidArgumentError("the order is unknown to this node"));
    compact_cursors_ = request.compact_cursors();
    AskInTurn(ToCore(request));
  }

  void Send(const core::Page& page, size_t bytes) override {
    auto& response = Reused<v1::SubscribeResponse>(bytes);
    Fill(page, compact_cursors_, response);
    Write(Encode(response));
    node_.metrics.CountDeliveries(response.delivers_size());
  }

  bool compact_cursors_ = false;
};

}  // namespace

void ServeBroadcasts(ReplicateLane& lane) {
  Serve<Broadcast, /*kBacklog=*/128>(kBroadcastService, "Broadcast", lane);
  Serve<BroadcastStream>(kBroadcastService, "BroadcastStream", lane);
  Serve<Subscribe>(kBroadcastService, "Subscribe", lane);
}

}  // namespace epochcast::service
