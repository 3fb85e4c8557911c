#include "core/broadcast/reading/cursor.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/broadcast/reading/token_text.h"
#include "core/text.h"

namespace epochcast::core {
namespace {

constexpr char kCursorKind = 'c';
constexpr char kReceiptKind = 'r';
// A text of version 1 is one of version 2 that has no prefix of the order.
constexpr char kVersion = '2';
constexpr char kSeqSeparator = '.';
// The remainder by this prime follows a seq, so a digit that is lost or changed shows.
constexpr uint64_t kSeqModulus = 97;

std::string Stem(char kind, const internal::CursorRecord& record) {
  return EncodeText(kind, kVersion, record) + kSeqSeparator;
}

std::string FormatSeq(Seq seq) { return absl::StrCat(seq.value(), "-", seq.value() % kSeqModulus); }

std::optional<Cursor> Decode(char kind, std::string_view text) {
  const size_t separator = text.find(kSeqSeparator);
  internal::CursorRecord record;
  if (!DecodeText(kind, text.substr(0, separator), record)) return std::nullopt;
  if (separator != std::string_view::npos) {
    const std::string_view tail = text.substr(separator + 1);
    uint64_t seq = 0;
    if (!absl::SimpleAtoi(ToAbsl(tail.substr(0, tail.find('-'))), &seq) || tail != FormatSeq(Seq(seq))) {
      return std::nullopt;
    }
    if (record.index_is_offset()) {
      record.set_index(static_cast<int64_t>(record.index() + seq));
      record.clear_index_is_offset();
    } else {
      record.mutable_frontier()->add_seqs(seq);
    }
  }
  std::optional<Cursor> cursor = Cursor::FromRecord(record);
  if (cursor) cursor->is_receipt = kind == kReceiptKind;
  return cursor;
}

}  // namespace

std::optional<Cursor> Cursor::FromRecord(const internal::CursorRecord& record) {
  std::optional<Frontier> ahead = Frontier::FromRecord(record.frontier());
  if (!ahead || record.index() < 0 || record.index_is_offset()) return std::nullopt;
  return Cursor{ClusterId(record.cluster_id()),
                {Index(record.index()), record.checksum()},
                std::move(*ahead),
                Index(record.first_index()),
                record.has_first_wall_micros() ? std::optional(record.first_wall_micros()) : std::nullopt};
}

internal::CursorRecord Cursor::ToRecord() const {
  internal::CursorRecord record;
  record.set_cluster_id(cluster.value());
  if (!ahead.empty()) *record.mutable_frontier() = ahead.ToRecord();
  record.set_index(static_cast<int64_t>(prefix.index.value()));
  record.set_checksum(prefix.checksum);
  record.set_first_index(first_index.value());
  if (first_wall_micros) record.set_first_wall_micros(*first_wall_micros);
  return record;
}

std::string FormatCursor(const Cursor& cursor) { return EncodeText(kCursorKind, kVersion, cursor.ToRecord()); }

std::string StemBeyondOrder(const Cursor& cursor, OriginId origin) {
  internal::CursorRecord record = cursor.ToRecord();
  *record.mutable_frontier() = cursor.ahead.Beyond(Frontier({{origin, cursor.ahead[origin]}})).ToRecord();
  record.mutable_frontier()->add_origins(origin.value());
  return Stem(kCursorKind, record);
}

std::string StemInOrder(const Cursor& cursor, OrderMark mark, Seq seq) {
  internal::CursorRecord record = cursor.ToRecord();
  record.set_index(static_cast<int64_t>(mark.index.value() - seq.value()));
  record.set_index_is_offset(true);
  record.set_checksum(mark.checksum);
  return Stem(kCursorKind, record);
}

std::string ReceiptStem(ClusterId cluster, OriginId origin) {
  internal::CursorRecord record;
  record.set_cluster_id(cluster.value());
  record.mutable_frontier()->add_origins(origin.value());
  return Stem(kReceiptKind, record);
}

std::string CompleteStem(std::string_view stem, Seq seq) { return absl::StrCat(ToAbsl(stem), FormatSeq(seq)); }

absl::StatusOr<Cursor> ParseCursor(std::string_view text) {
  text = Stripped(text);
  const auto invalid = [&](const char* why) { return absl::InvalidArgumentError(absl::StrCat(Quote(text), why)); };
  if (text.size() < 2 || (text[0] != kCursorKind && text[0] != kReceiptKind) || !absl::ascii_isdigit(text[1])) {
    return invalid(" is not a cursor or a receipt");
  }
  if (text[1] == '0' || text[1] > kVersion) return invalid(" is a cursor of a version that this node does not read");
  std::optional<Cursor> cursor = Decode(text[0], text.substr(2));
  if (!cursor) return invalid(" is a damaged cursor: it was cut short or changed");
  return std::move(*cursor);
}

absl::StatusOr<Cursor> ResolveCursor(std::string_view text, Receipts receipts, const internal::Founding& founding) {
  absl::StatusOr<Cursor> cursor = ParseCursor(text);
  if (!cursor.ok()) return cursor;
  if (cursor->is_receipt && receipts == Receipts::kRefused) {
    return absl::InvalidArgumentError(Quote(text) +
                                      " is a receipt, which names one message; use a subscriber's cursor");
  }
  const uint64_t cluster = std::exchange(cursor->cluster, ClusterId(founding.cluster_id())).value();
  if (cluster == founding.cluster_id()) return cursor;
  for (const internal::Founding::Ancestor& ancestor : founding.ancestors()) {
    if (ancestor.cluster_id() != cluster) continue;
    const bool kept = Frontier::FromRecord(ancestor.kept()).value_or(Frontier()).Covers(cursor->ahead);
    if (kept && cursor->prefix.index <= Index(ancestor.kept_index())) return cursor;
    return absl::DataLossError(
        "the cursor is beyond the backup that this cluster was restored from; start from start or now");
  }
  return absl::FailedPreconditionError(absl::StrCat("the cursor is from cluster ", absl::Hex(cluster, absl::kZeroPad16),
                                                    ", and this is cluster ",
                                                    absl::Hex(founding.cluster_id(), absl::kZeroPad16)));
}

}  // namespace epochcast::core
