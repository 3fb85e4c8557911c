#include "cli/line_splitter.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "cli/text.h"

namespace epochcast::cli {

void LineSplitter::Feed(std::string_view piece) {
  piece_ = piece;
  input_ended_ = piece.empty();
}

std::optional<std::string_view> LineSplitter::Next() {
  while (status_.ok()) {
    std::optional<std::string_view> line = Cut();
    if (!line) break;
    if (++line_number_ == 1 && line->starts_with(kByteOrderMark)) line->remove_prefix(kByteOrderMark.size());
    if (line->ends_with('\r')) line->remove_suffix(1);
    if (line->size() > max_line_size_) {
      Refuse(line_number_);
    } else if (!line->empty()) {
      return line;
    }
  }
  return std::nullopt;
}

std::optional<std::string_view> LineSplitter::Cut() {
  const size_t end = piece_.find('\n');
  if (end == std::string_view::npos && (!input_ended_ || carried_.empty())) {
    carried_ += std::exchange(piece_, {});
    if (carried_.size() > max_line_size_ + kByteOrderMark.size() + 1) Refuse(line_number_ + 1);
    return std::nullopt;
  }
  const std::string_view line = piece_.substr(0, end);
  if (!input_ended_) piece_.remove_prefix(end + 1);
  if (carried_.empty()) return line;
  joined_.swap(carried_);
  carried_.clear();
  return joined_ += line;
}

void LineSplitter::Refuse(uint64_t line_number) {
  status_ = absl::InvalidArgumentError(
      absl::StrCat("line ", line_number, " is over the limit of ", FormatBytes(max_line_size_), " for a payload"));
}

}  // namespace epochcast::cli
