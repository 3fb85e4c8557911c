#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "service/api_call.h"

// The two kinds of call that carry payloads, and so wait their turn at the lane's memory.
namespace epochcast::service {

// Reads a request only once there is room for it. Until then gRPC's flow control holds the client back.
class PublishingCall : public CoreCall<core::BroadcastCore> {
 public:
  explicit PublishingCall(ReplicateLane& lane) : CoreCall(lane), claim_(memory_.requests, *this) {}

 protected:
  // Also gives up the last request's memory, so call it once the core is done with that.
  void ReadInTurn();
  // Parse, for a frame that ReadInTurn has brought.
  absl::Status ParseInTurn(grpc::ByteBuffer& frame, google::protobuf::Message& request);
  void ReleaseRequest() { claim_.Release(); }

 private:
  void OnGone() final { claim_.Release(); }

  MemoryPool::Claim claim_;
  std::optional<size_t> last_bytes_;
  uint64_t light_requests_ = 0;  // In a row.
};

// Has one page on its way at a time, and encodes it only once there is room for it.
class PagingCall : public CoreCall<core::BroadcastCore> {
 public:
  explicit PagingCall(ReplicateLane& lane) : CoreCall(lane), claim_(memory_.responses, *this) {}

 protected:
  // Opens the call in the core, which must answer with pages.
  void AskInTurn(core::BroadcastRequest request);
  // Must write one frame.
  virtual void Send(const core::Page& page, size_t bytes) = 0;

 private:
  void OnAnswer(core::BroadcastIndication& indication) final;
  void OnEnded(absl::Status status) final;
  void OnDrained() final;
  void OnGone() final;
  void SendPage();

  MemoryPool::Claim claim_;
  std::optional<core::Page> page_;
  size_t page_bytes_ = 0;
  std::optional<absl::Status> end_;  // It waits for the page.
};

}  // namespace epochcast::service
