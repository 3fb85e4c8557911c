#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/broadcast/logs/frontier.h"
#include "core/ids.h"

// Cursors and receipts as text: a kind, a version, a checksummed record in base64url, and perhaps one seq in decimal.
// The seq stands apart so that consecutive messages share all that comes before it, the stem.
namespace epochcast::core {

struct Cursor {
  ClusterId cluster;
  Frontier frontier;
  // A receipt names one message, without what that depends on. So it serves for `after`, but not to resume from.
  bool is_receipt = false;
};

std::string FormatCursor(ClusterId cluster, const Frontier& frontier);

// For cursors that are `frontier` but for their prefix of `origin`.
std::string CursorStem(ClusterId cluster, const Frontier& frontier, OriginId origin);
std::string ReceiptStem(ClusterId cluster, OriginId origin);
std::string CompleteStem(std::string_view stem, Seq seq);

// Reads a cursor or a receipt, and ignores white space around it.
absl::StatusOr<Cursor> ParseCursor(std::string_view text);

enum class Receipts { kAccepted, kRefused };

// What the text covers in the cluster that `founding` began. A cursor from before a restore works if all of it was
// kept.
absl::StatusOr<Frontier> ResolveCursor(std::string_view text, Receipts receipts, const internal::Founding& founding);

}  // namespace epochcast::core
