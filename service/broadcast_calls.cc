#include <deque>

#include "service/api_call.h"
#include "service/driver/translate.h"

namespace epochcast::service {
namespace {

using BroadcastCall = CoreCall<core::BroadcastCore>;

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

class Broadcast final : public BroadcastCall {
 public:
  using BroadcastCall::BroadcastCall;

 private:
  void OnOpen() override {
    began_ = BootTime();
    auto& request = Reused<v1::BroadcastRequest>(incoming_.Length());
    if (TakeRequest(request)) Ask(ToCore(request));
  }

  void OnAnswer(core::BroadcastIndication& indication) override {
    auto& response = Reused<v1::BroadcastResponse>(0);
    Fill(std::get<core::Acknowledged>(indication), response);
    Reply(Encode(response));
    node_.metrics.ObserveBroadcast(1, BootTime() - began_);
  }

  core::Instant began_;
};

class BroadcastStream final : public BroadcastCall {
 public:
  using BroadcastCall::BroadcastCall;

 private:
  struct Unacknowledged {
    uint64_t through = 0;  // Counts the stream's messages.
    uint64_t messages = 0;
    core::Instant began;
  };

  // A client that does not read its acknowledgements is not heard either.
  static constexpr size_t kUnreadThatPauses = 16;

  void OnOpen() override {
    if (TakeStreamSlot()) Read();
  }

  void OnFrame(grpc::ByteBuffer& frame) override {
    if (ending()) return;
    wants_more_ = false;
    auto& request = Reused<v1::BroadcastStreamRequest>(frame.Length());
    refusal_ = Parse(frame, request);
    // An error is about the first unacknowledged message, so it waits for those before it.
    if (!refusal_.ok()) return OnReadsEnd();

    uint64_t messages = 0;
    for (const v1::Publication& publication : request.publications()) messages += publication.payloads_size();
    if (messages > 0) unacknowledged_.push_back({received_ += messages, messages, BootTime()});
    Ask(ToCore(request, /*first=*/!has_asked()));
  }

  void OnReadsEnd() override { has_asked() ? Ask(core::Publish{.first = false, .last = true}) : End(refusal_); }
  void OnDrained() override { ReadIfWanted(); }
  void OnEnded(absl::Status status) override { End(status.ok() ? refusal_ : std::move(status)); }

  void OnAnswer(core::BroadcastIndication& indication) override {
    const auto* acknowledged = std::get_if<core::Acknowledged>(&indication);
    if (acknowledged == nullptr) {
      wants_more_ = true;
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
    if (wants_more_ && queued_frames() < kUnreadThatPauses) Read();
  }

  bool wants_more_ = false;
  absl::Status refusal_;
  uint64_t received_ = 0;
  uint64_t acknowledged_ = 0;
  std::deque<Unacknowledged> unacknowledged_;
};

// It has one page on its way at a time, so a subscriber that stops reading costs no more than that.
class Subscribe final : public BroadcastCall {
 public:
  using BroadcastCall::BroadcastCall;

 private:
  void OnOpen() override {
    v1::SubscribeRequest request;
    if (!TakeRequest(request) || !TakeStreamSlot()) return;
    compact_cursors_ = request.compact_cursors();
    Ask(ToCore(request));
  }

  void OnAnswer(core::BroadcastIndication& indication) override {
    const auto& page = std::get<core::Page>(indication);
    size_t bytes = 0;
    for (const core::Slice& slice : page.slices) bytes += slice.body.size();
    auto& response = Reused<v1::SubscribeResponse>(bytes);
    Fill(page, compact_cursors_, response);
    Write(Encode(response));
    node_.metrics.CountDeliveries(response.delivers_size());
  }

  void OnDrained() override { Ask(core::NextPage{}); }

  bool compact_cursors_ = false;
};

}  // namespace

void ServeBroadcasts(ReplicateLane& lane) {
  Serve<Broadcast, /*kBacklog=*/128>(kBroadcastService, "Broadcast", lane);
  Serve<BroadcastStream>(kBroadcastService, "BroadcastStream", lane);
  Serve<Subscribe>(kBroadcastService, "Subscribe", lane);
}

}  // namespace epochcast::service
