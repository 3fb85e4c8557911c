#include "service/api_call.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/limits.h"
#include "service/memory/request_cost.h"

namespace epochcast::service {
namespace {

// A smaller request cannot have too many parts.
constexpr size_t kBytesWorthCounting = 16 * core::kKiB;
// So few are not why the node is short of memory.
constexpr size_t kFewStreams = 64;
// Only streams of epochs can get this far: the others wait for their client.
constexpr size_t kMaxUnreadResponses = 256;
constexpr core::Duration kRightsCheckPeriod = std::chrono::milliseconds(500);

// Streams review their rights in groups, so that thousands neither wake the lane all the time nor end in one turn.
core::Duration NextPhase() {
  constexpr int kGroups = 25;
  thread_local int group = 0;
  group = (group + 1) % kGroups;
  return kRightsCheckPeriod / kGroups * group;
}

}  // namespace

ApiCall::~ApiCall() {
  if (has_slot_) --node_.open_streams;
  if (visitor_) visitor_->OnCallEnded(method_);
}

bool ApiCall::Admit() {
  if (!node_.options.tls.empty()) names_ = node_.security.NamesOf(auth().get());
  visitor_ = node_.ports.client_port().VisitorAt(connection());
  if (visitor_) visitor_->OnCallBegan(method_, names_);
  if (node_.access == nullptr) return true;
  const bool trusted = node_.security.IsAdmin(names_) || std::ranges::count(names_, node_.options.name()) > 0;
  permit_ = Permit(*node_.access, names_, trusted);
  return Require(permit_.CheckStatus());
}

void ApiCall::WatchRights(core::Duration phase) {
  const core::Duration into_period = (BootTime() + phase).time_since_epoch() % kRightsCheckPeriod;
  loop_.After(kRightsCheckPeriod - into_period, WhileOpen([this, phase] {
                if (!ending() && permit_.TakeChange()) ReviewRights();
                WatchRights(phase);
              }));
}

absl::Status ApiCall::Parse(grpc::ByteBuffer& frame, google::protobuf::Message& request, MemoryPool::Claim* claim) {
  if (frame.Length() > kMaxRequestBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the request has ", frame.Length(), " bytes; the limit is ",
                                                   kMaxRequestBytes / core::kMiB, " MiB, and for one payload ",
                                                   core::kMaxPayloadBytes / core::kMiB, " MiB"));
  }
  const absl::StatusOr<size_t> cost =
      frame.Length() < kBytesWorthCounting ? frame.Length() : CostOfRequest(frame, *request.GetDescriptor());
  if (!cost.ok()) return cost.status();
  if (*cost > kMaxRequestBytes && memory_.requests.WouldOverflow(*cost)) return OutOfMemory();
  if (claim != nullptr) claim->Hold(*cost, MemoryPool::Use::kWork);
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
  if (has_slot_ && permit_.restricted()) WatchRights(NextPhase());
  if (has_slot_) return true;
  --node_.open_streams;
  return Require(absl::ResourceExhaustedError(
      absl::StrCat(node_.options.name(), " already has ", core::kMaxStreams, " streams, which is the limit")));
}

bool ApiCall::RequireMemory() {
  return !node_.memory.exhausted() || node_.open_streams < kFewStreams || Require(OutOfMemory());
}

absl::Status ApiCall::OutOfMemory() const {
  return absl::UnavailableError(absl::StrCat(node_.options.name(), " is at its memory budget; try again"));
}

const std::string& ApiCall::connection() {
  if (connection_.empty()) connection_ = context_.peer();
  return connection_;
}

void ApiCall::OnUnsent(bool progress) {
  connection();
  if (progress) unsent_.Release();
  if (unsent_bytes() > 0) unsent_.Hold(unsent_bytes(), MemoryPool::Use::kUnsent);
}

uint64_t ApiCall::BytesDelivered() { return node_.ports.client_port().BytesDelivered(connection()); }
void ApiCall::Disconnect() { node_.ports.client_port().Disconnect(connection()); }

void ApiCall::Evict() {
  node_.metrics.CountEviction();
  Abort(absl::UnavailableError(absl::StrCat(
      node_.options.name(), " is at its memory budget, and this call was among the longest stalled; open it again")));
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
