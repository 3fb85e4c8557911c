#include "core/broadcast/reading/cursor.h"

#include <xxhash.h>

#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/storage/records.h"
#include "core/text.h"

namespace epochcast::core {
namespace {

constexpr char kCursorKind = 'c';
constexpr char kReceiptKind = 'r';
constexpr char kVersion = '1';
constexpr char kSeqSeparator = '.';
// The remainder by this prime follows a seq, so a digit that is lost or changed shows.
constexpr uint64_t kSeqModulus = 97;

using Checksum = uint32_t;

Checksum ChecksumOf(char kind, std::string_view record) {
  return static_cast<Checksum>(XXH3_64bits_withSeed(record.data(), record.size(), kind));
}

// `open` is the origin whose seq follows as text, or 0.
std::string Encode(char kind, ClusterId cluster, const Frontier& frontier, OriginId open) {
  internal::CursorRecord record;
  record.set_cluster_id(cluster.value());
  internal::FrontierRecord& ends = *record.mutable_frontier();
  for (const Position end : frontier) {
    if (end.origin == open) continue;
    ends.add_origins(end.origin.value());
    ends.add_seqs(end.seq.value());
  }
  if (open) ends.add_origins(open.value());

  std::string bytes = record.SerializeAsString();
  const Checksum checksum = ChecksumOf(kind, bytes);
  bytes.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  std::string text = {kind, kVersion};
  text += absl::WebSafeBase64Escape(bytes);
  if (open) text += kSeqSeparator;
  return text;
}

std::string FormatSeq(Seq seq) { return absl::StrCat(seq.value(), "-", seq.value() % kSeqModulus); }

std::optional<internal::CursorRecord> DecodeRecord(char kind, std::string_view base64) {
  std::string bytes;
  Checksum checksum = 0;
  if (!absl::WebSafeBase64Unescape(ToAbsl(base64), &bytes) || bytes.size() < sizeof checksum) return std::nullopt;
  const std::string_view encoded(bytes.data(), bytes.size() - sizeof checksum);
  std::memcpy(&checksum, bytes.data() + encoded.size(), sizeof checksum);
  internal::CursorRecord record;
  if (checksum != ChecksumOf(kind, encoded) || !ParseRecord(encoded, record)) return std::nullopt;
  return record;
}

std::optional<Cursor> Decode(char kind, std::string_view text) {
  const size_t separator = text.find(kSeqSeparator);
  std::optional<internal::CursorRecord> record = DecodeRecord(kind, text.substr(0, separator));
  if (!record) return std::nullopt;
  if (separator != std::string_view::npos) {
    const std::string_view tail = text.substr(separator + 1);
    uint64_t seq = 0;
    if (!absl::SimpleAtoi(ToAbsl(tail.substr(0, tail.find('-'))), &seq) || tail != FormatSeq(Seq(seq)))
      return std::nullopt;
    record->mutable_frontier()->add_seqs(seq);
  }
  std::optional<Frontier> frontier = Frontier::FromRecord(record->frontier());
  if (!frontier) return std::nullopt;
  return Cursor{ClusterId(record->cluster_id()), std::move(*frontier), kind == kReceiptKind};
}

}  // namespace

std::string FormatCursor(ClusterId cluster, const Frontier& frontier) {
  return Encode(kCursorKind, cluster, frontier, {});
}

std::string CursorStem(ClusterId cluster, const Frontier& frontier, OriginId origin) {
  return Encode(kCursorKind, cluster, frontier, origin);
}

std::string ReceiptStem(ClusterId cluster, OriginId origin) { return Encode(kReceiptKind, cluster, {}, origin); }

std::string CompleteStem(std::string_view stem, Seq seq) { return absl::StrCat(ToAbsl(stem), FormatSeq(seq)); }

absl::StatusOr<Cursor> ParseCursor(std::string_view text) {
  const absl::string_view stripped = absl::StripAsciiWhitespace(ToAbsl(text));
  text = {stripped.data(), stripped.size()};
  const auto invalid = [&](const char* why) { return absl::InvalidArgumentError(absl::StrCat(Quote(text), why)); };
  if (text.size() < 2 || (text[0] != kCursorKind && text[0] != kReceiptKind) || !absl::ascii_isdigit(text[1])) {
    return invalid(" is not a cursor or a receipt");
  }
  if (text[1] != kVersion) return invalid(" is a cursor of a version that this node does not read");
  std::optional<Cursor> cursor = Decode(text[0], text.substr(2));
  if (!cursor) return invalid(" is a damaged cursor: it was cut short or changed");
  return std::move(*cursor);
}

absl::StatusOr<Frontier> ResolveCursor(std::string_view text, Receipts receipts, const internal::Founding& founding) {
  absl::StatusOr<Cursor> cursor = ParseCursor(text);
  if (!cursor.ok()) return cursor.status();
  if (cursor->is_receipt && receipts == Receipts::kRefused) {
    return absl::InvalidArgumentError(Quote(text) +
                                      " is a receipt, which names one message; use a subscriber's cursor");
  }
  if (cursor->cluster.value() == founding.cluster_id()) return std::move(cursor->frontier);
  for (const internal::Founding::Ancestor& ancestor : founding.ancestors()) {
    if (ancestor.cluster_id() != cursor->cluster.value()) continue;
    if (Frontier::FromRecord(ancestor.kept()).value_or(Frontier()).Covers(cursor->frontier))
      return std::move(cursor->frontier);
    return absl::DataLossError(
        "the cursor is beyond the backup that this cluster was restored from; start from start or now");
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the cursor is from cluster ", absl::Hex(cursor->cluster.value(), absl::kZeroPad16),
                   ", and this is cluster ", absl::Hex(founding.cluster_id(), absl::kZeroPad16)));
}

}  // namespace epochcast::core
