#include "service/api_call.h"

#include "absl/strings/str_cat.h"
#include "core/limits.h"

namespace epochcast::service {
namespace {

constexpr size_t kMaxRequestBytes = 4 * core::kMiB;
// Only streams of epochs can get this far: the others wait for their client.
constexpr size_t kMaxUnreadResponses = 256;

}  // namespace

ApiCall::~ApiCall() {
  if (has_slot_) --node_.open_streams;
}

absl::Status ApiCall::Parse(grpc::ByteBuffer& frame, google::protobuf::Message& request) {
  if (frame.Length() > kMaxRequestBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the request has ", frame.Length(), " bytes; the limit is ",
                                                   kMaxRequestBytes / core::kMiB, " MiB, and for one payload ",
                                                   core::kMaxPayloadBytes / core::kMiB, " MiB"));
  }
  if (Decode(frame, request)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the request is not a well-formed ", request.GetTypeName(), ", or has text that is not UTF-8"));
}

bool ApiCall::Require(absl::Status status) {
  if (status.ok()) return true;
  End(std::move(status));
  return false;
}

bool ApiCall::TakeStreamSlot() {
  has_slot_ = ++node_.open_streams <= core::kMaxStreams;
  if (has_slot_) return true;
  --node_.open_streams;
  return Require(absl::ResourceExhaustedError(
      absl::StrCat(node_.options.name(), " already has ", core::kMaxStreams, " streams, which is the limit")));
}

void ApiCall::Respond(const google::protobuf::Message& response) {
  if (queued_frames() < kMaxUnreadResponses) return Write(Encode(response));
  End(absl::UnavailableError("the client reads this stream too slowly; open it again"));
}

void ApiCall::End(absl::Status status) {
  if (ending()) return;
  if (!status.ok()) node_.metrics.CountRefusal(status.code());
  if (const auto oldest = status.GetPayload(core::kOldestCursor)) {
    context_.AddTrailingMetadata(core::kOldestCursor, std::string(*oldest));
  }
  Finish(std::move(status));
}

}  // namespace epochcast::service
