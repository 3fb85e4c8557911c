#include "core/broadcast/publishing/fence.h"

#include <limits>

#include "absl/strings/str_cat.h"
#include "core/broadcast/reading/token_text.h"

namespace epochcast::core {
namespace {

constexpr char kKind = 'f';
constexpr char kVersion = '2';
constexpr uint64_t kNoSuchFence = std::numeric_limits<uint64_t>::max();

}  // namespace

std::string FormatFence(ClusterId cluster, const std::string& election, const internal::FenceRow& row) {
  internal::FenceText fence;
  fence.set_cluster_id(cluster.value());
  fence.set_election(election);
  fence.set_token(row.token());
  fence.set_index(row.index());
  return EncodeText(kKind, kVersion, fence);
}

absl::StatusOr<internal::FenceText> ParseFence(std::string_view text, ClusterId cluster) {
  text = Stripped(text);
  internal::FenceText fence;
  if (!text.starts_with(std::string{kKind, kVersion}) || !DecodeText(kKind, text.substr(2), fence)) {
    return absl::InvalidArgumentError(
        Quote(text) +
        " is not a fence, or was cut short or changed. A holder gets one by raising it; a token alone is none");
  }
  if (ClusterId(fence.cluster_id()) == cluster) return fence;
  return absl::AbortedError(absl::StrCat("the fence was raised in cluster ",
                                         absl::Hex(fence.cluster_id(), absl::kZeroPad16), ", and this is cluster ",
                                         absl::Hex(cluster.value(), absl::kZeroPad16)));
}

std::optional<uint64_t> ResolveFence(const internal::FenceText& fence, const Order& order,
                                     const CatchUpRounds::Ticket& round) {
  if (Index(fence.index()) > order.decided().end().index && !(round && order.Covers(*round))) return std::nullopt;
  const auto row = order.log().table().Find<internal::FenceRow>(RowKind::kFence, fence.election());
  return row && row->token() == fence.token() && row->index() == fence.index() ? fence.index() : kNoSuchFence;
}

absl::Status FencedOut() {
  return absl::AbortedError("the fence is not current: a successor has raised it, or it was deleted");
}

}  // namespace epochcast::core
