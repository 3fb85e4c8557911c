#include "service/memory_calls.h"

#include <algorithm>
#include <utility>

namespace epochcast::service {
namespace {

using Line = MemoryPool::Line;
using Use = MemoryPool::Use;

constexpr size_t kLargestPageBytes = 4 * core::kMiB;
// What a message adds to a response beside its payload, roughly.
constexpr size_t kMessageBytes = 64;
constexpr uint64_t kRequestsOfARegular = 4;

}  // namespace

void PublishingCall::ReadInTurn() {
  const auto read = [this] { Read(); };
  if (!last_bytes_) {
    claim_.Await(kMaxRequestBytes, Use::kRequest, memory_.LineOf(connection()), read);
  } else if (light_requests_ > 0) {
    claim_.Await(0, light_requests_ < kRequestsOfARegular ? Use::kOpenRead : Use::kRegularRead, Line::kLight, read);
  } else {
    claim_.Await(std::min(*last_bytes_, kMaxRequestBytes), Use::kRequest, Line::kHeavy, read);
  }
}

absl::Status PublishingCall::ParseInTurn(grpc::ByteBuffer& frame, google::protobuf::Message& request) {
  last_bytes_ = frame.Length();
  light_requests_ = MemoryPool::LineFor(frame.Length()) == Line::kLight ? light_requests_ + 1 : 0;
  if (light_requests_ <= 1) memory_.NoteRequest(connection(), frame.Length());
  absl::Status status = Parse(frame, request, &claim_);
  if (!status.ok()) claim_.Release();
  return status;
}

void PagingCall::AskInTurn(core::BroadcastRequest request) {
  claim_.Await(kLargestPageBytes, Use::kPage, Line::kUntried,
               [this, request = std::move(request)]() mutable { Ask(std::move(request)); });
}

// A page that was not provided for is nearly always from the end of the log. Its batches are then shared with the other
// subscribers, so it costs little while it waits.
void PagingCall::OnAnswer(core::BroadcastIndication& indication) {
  page_ = std::get<core::Page>(std::move(indication));
  page_bytes_ = 0;
  for (const core::Slice& slice : page_->slices) {
    page_bytes_ += slice.body.size() + slice.count * (kMessageBytes + slice.topic.size() + slice.headers.size());
  }
  if (claim_.holds(Use::kPage)) return SendPage();
  claim_.Await(page_bytes_, Use::kWork, MemoryPool::LineFor(page_bytes_), [this] { SendPage(); });
}

void PagingCall::SendPage() {
  Send(*std::exchange(page_, std::nullopt), page_bytes_);
  claim_.Release();
  if (end_) End(*std::move(end_));
}

void PagingCall::OnEnded(absl::Status status) {
  if (page_) {
    end_ = std::move(status);
    return;
  }
  claim_.Release();
  End(std::move(status));
}

// After a large page the subscriber is probably behind, and the core will read the next from the store.
void PagingCall::OnDrained() {
  if (MemoryPool::LineFor(page_bytes_) == Line::kLight) return Ask(core::NextPage{});
  claim_.Await(kLargestPageBytes, Use::kPage, Line::kHeavy, [this] { Ask(core::NextPage{}); });
}

void PagingCall::OnGone() {
  claim_.Release();
  page_.reset();
}

}  // namespace epochcast::service
