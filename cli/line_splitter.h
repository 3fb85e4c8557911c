#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace epochcast::cli {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Cuts input that arrives in pieces into lines, at LF or CRLF. It drops a leading byte-order mark and empty lines.
class LineSplitter {
 public:
  // It never holds much more than `max_line_size` bytes.
  explicit LineSplitter(size_t max_line_size) : max_line_size_(max_line_size) {}

  // `piece` must stay valid until Next has returned nothing. An empty piece ends the input.
  void Feed(std::string_view piece);
  // The next line, valid until the next call. Nothing if it needs more input, or after an error.
  std::optional<std::string_view> Next();

  // Of the last line returned, from 1. Dropped lines count.
  uint64_t line_number() const { return line_number_; }
  const absl::Status& status() const { return status_; }

 private:
  std::optional<std::string_view> Cut();
  void Refuse(uint64_t line_number);

  const size_t max_line_size_;
  std::string_view piece_;
  bool input_ended_ = false;
  // The start of a line that an earlier piece did not finish.
  std::string carried_;
  std::string joined_;
  uint64_t line_number_ = 0;
  absl::Status status_;
};

}  // namespace epochcast::cli
