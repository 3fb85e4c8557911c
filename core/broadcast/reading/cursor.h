#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/broadcast/logs/frontier.h"
#include "core/ids.h"
#include "core/order/entry.h"

// Cursors and receipts as text: a kind, a version, a checksummed record in base64url, and perhaps one seq in decimal.
// The seq stands apart so that consecutive messages share all that comes before it, the stem.
namespace epochcast::core {

// A prefix of the order, and what it covers beyond that. CursorRecord in records.proto explains the rest.
struct Cursor {
  // Nothing if the record contradicts itself.
  static std::optional<Cursor> FromRecord(const internal::CursorRecord& record);
  internal::CursorRecord ToRecord() const;
  // It is still passing over messages to get to its first.
  bool seeking() const { return first_index || first_wall_micros; }

  ClusterId cluster;
  OrderMark prefix;
  Frontier ahead;
  Index first_index;
  std::optional<int64_t> first_wall_micros;
  // A receipt names one message, without what that depends on. So it serves for `after`, but not to resume from.
  bool is_receipt = false;
};

std::string FormatCursor(const Cursor& cursor);
// For cursors that are `cursor` but for their prefix of `origin`.
std::string StemBeyondOrder(const Cursor& cursor, OriginId origin);
// For cursors that are `cursor` but for their prefix of the order, which ends at `mark` for the message at `seq`.
std::string StemInOrder(const Cursor& cursor, OrderMark mark, Seq seq);
std::string ReceiptStem(ClusterId cluster, OriginId origin);
std::string CompleteStem(std::string_view stem, Seq seq);

// Reads a cursor or a receipt, and ignores white space around it.
absl::StatusOr<Cursor> ParseCursor(std::string_view text);

enum class Receipts { kAccepted, kRefused };

// What the text covers in the cluster that `founding` began. A cursor from before a restore works if all of it was
// kept.
absl::StatusOr<Cursor> ResolveCursor(std::string_view text, Receipts receipts, const internal::Founding& founding);

}  // namespace epochcast::core
