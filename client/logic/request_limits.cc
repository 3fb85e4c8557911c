#include "client/logic/request_limits.h"

#include "absl/strings/str_cat.h"
#include "client/logic/utf8.h"

namespace epochcast::client {
namespace {

constexpr size_t kMaxNameSize = 255;
constexpr size_t kMaxValueSize = 4096;
constexpr size_t kMaxHeaderBytes = 8 << 10;
constexpr size_t kMaxFenceSize = 1024;
constexpr size_t kMaxTopics = 1000;
// With the largest payload and a full batch before it, a request still stays under gRPC's 4 MiB.
constexpr size_t kMaxCursorBytes = 512 << 10;
constexpr absl::Duration kMaxTtl = absl::Seconds(60);

absl::Status TooLong(const char* what, size_t size, size_t limit) {
  return absl::InvalidArgumentError(absl::StrCat(what, " is ", size, " bytes, over the limit of ", limit));
}

absl::Status CheckText(const char* what, std::string_view text, size_t limit) {
  if (text.size() > limit) return TooLong(what, text.size(), limit);
  if (!IsUtf8(text)) return absl::InvalidArgumentError(absl::StrCat(what, " is not UTF-8"));
  return absl::OkStatus();
}

absl::Status CheckHeaders(const Headers& headers) {
  size_t bytes = 0;
  for (const auto& [name, value] : headers) {
    if (name.empty()) return absl::InvalidArgumentError("a header has no name");
    if (!IsUtf8(name) || !IsUtf8(value)) return absl::InvalidArgumentError("a header is not UTF-8");
    bytes += name.size() + value.size();
  }
  return bytes > kMaxHeaderBytes ? TooLong("the size of the headers", bytes, kMaxHeaderBytes) : absl::OkStatus();
}

}  // namespace

absl::Status CheckBroadcast(std::string_view payload, const BroadcastOptions& options) {
  if (payload.size() > kMaxPayloadSize) {
    return absl::InvalidArgumentError(
        absl::StrCat("the payload is ", payload.size(), " bytes, over the limit of 3 MiB"));
  }
  if (options.topic.find('*') != std::string::npos) {
    return absl::InvalidArgumentError("a message's topic cannot contain *, which subscribers use to match a prefix");
  }
  absl::Status status = CheckText("the topic", options.topic, kMaxNameSize);
  status.Update(CheckText("the key", options.key, kMaxNameSize));
  if (!options.fence.empty()) status.Update(CheckText("the fence", options.fence, kMaxFenceSize));
  if (!options.headers.empty()) status.Update(CheckHeaders(options.headers));
  size_t after_bytes = 0;
  for (const std::string& cursor : options.after) {
    status.Update(CheckCursor(cursor));
    after_bytes += cursor.size() + 4;
  }
  if (after_bytes > kMaxCursorBytes) status.Update(TooLong("`after`", after_bytes, kMaxCursorBytes));
  return status;
}

absl::Status CheckSubscribe(const SubscribeOptions& options) {
  if (options.topics.size() > kMaxTopics) {
    return absl::InvalidArgumentError(
        absl::StrCat(options.topics.size(), " topics are over the limit of ", kMaxTopics));
  }
  if (options.since && options.from != "start") {
    return absl::InvalidArgumentError("`since` takes the place of `from`, so give only one");
  }
  if (!options.fence.empty() && options.name.empty()) {
    return absl::InvalidArgumentError("a subscription's fence guards its saves, so it needs a name");
  }
  absl::Status status = CheckCursor(options.from);
  status.Update(CheckText("the cursor's name", options.name, kMaxNameSize));
  status.Update(CheckText("the fence", options.fence, kMaxFenceSize));
  for (const std::string& topic : options.topics) {
    status.Update(CheckText("a topic", topic, kMaxNameSize + (topic.ends_with('*') ? 1 : 0)));
  }
  return status;
}

absl::Status CheckEpochQuery(const EpochOptions& options) {
  if (options.eventual && !options.election.empty()) {
    return absl::InvalidArgumentError("only the cluster's own election has an eventual sequence");
  }
  return CheckText("the election's name", options.election, kMaxNameSize);
}

absl::Status CheckCampaign(const std::string& election, const CampaignOptions& options) {
  if (options.ttl && (*options.ttl <= absl::ZeroDuration() || *options.ttl > kMaxTtl)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the ttl is ", absl::FormatDuration(*options.ttl), "; it must be from the node's lease to 60s"));
  }
  absl::Status status = CheckName("the election's name", election);
  status.Update(CheckText("the value", options.value, kMaxValueSize));
  return status;
}

absl::Status CheckName(const char* what, std::string_view name) {
  if (name.empty()) return absl::InvalidArgumentError(absl::StrCat(what, " is empty; it takes 1 to 255 bytes"));
  return CheckText(what, name, kMaxNameSize);
}

absl::Status CheckCursor(std::string_view cursor) { return CheckText("the cursor", cursor, kMaxCursorBytes); }

}  // namespace epochcast::client
