#include "cli/flags.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"

namespace epochcast::cli {
namespace {

absl::Status Expected(const char* what, const std::string& text) {
  return absl::InvalidArgumentError(absl::StrCat("expected ", what, ", but got \"", text, "\""));
}

// "10 GiB" and "10gib" are the same.
std::string Normalized(const std::string& text) {
  std::string result = absl::AsciiStrToLower(text);
  std::erase_if(result, absl::ascii_isspace);
  return result;
}

// Removes the decimal number that `text` starts with.
std::optional<double> ConsumeNumber(absl::string_view& text) {
  const size_t length = std::min(text.find_first_not_of("0123456789."), text.size());
  double number = 0;
  if (!absl::SimpleAtod(text.substr(0, length), &number)) return std::nullopt;
  text.remove_prefix(length);
  return number;
}

}  // namespace

absl::Status ParseValue(const std::string& text, std::string& value) {
  value = text;
  return absl::OkStatus();
}

absl::Status ParseValue(const std::string& text, std::vector<std::string>& values) {
  values.push_back(text);
  return absl::OkStatus();
}

absl::Status ParseValue(const std::string& text, bool& value) {
  return absl::SimpleAtob(Normalized(text), &value) ? absl::OkStatus() : Expected("true or false", text);
}

absl::Status ParseValue(const std::string& text, uint64_t& value) {
  return absl::SimpleAtoi(text, &value) ? absl::OkStatus() : Expected("a whole number", text);
}

absl::Status ParseValue(const std::string& text, absl::Duration& value) {
  absl::Status malformed = Expected("a duration with its unit, such as 500ms, 10s, 5m, 2h or 7d", text);
  const std::string normalized = Normalized(text);
  if (normalized.empty() || (!absl::ascii_isdigit(normalized[0]) && normalized[0] != '.')) return malformed;

  // Abseil knows every unit but days.
  absl::string_view rest = normalized;
  const std::optional<double> days = ConsumeNumber(rest);
  const bool has_days = days && absl::ConsumePrefix(&rest, "d");
  if (!has_days) rest = normalized;
  absl::Duration duration;
  if (!rest.empty() && (rest[0] == '-' || !absl::ParseDuration(rest, &duration))) return malformed;
  if (has_days) duration += absl::Hours(24) * *days;
  if (duration > absl::Hours(24 * 365 * 100)) return Expected("at most 100 years", text);
  value = duration;
  return absl::OkStatus();
}

absl::Status ParseValue(const std::string& text, absl::Time& value) {
  if (absl::Duration ago; ParseValue(text, ago).ok()) {
    value = absl::Now() - ago;
    return absl::OkStatus();
  }
  // `date --rfc-3339` puts a space between the date and the time.
  for (const char* format : {"%Y-%m-%d%ET%H:%M:%E*S%Ez", "%Y-%m-%d %H:%M:%E*S%Ez"}) {
    const bool parsed = absl::ParseTime(format, text, &value, nullptr);
    if (parsed && value > absl::InfinitePast() && value < absl::InfiniteFuture()) return absl::OkStatus();
  }
  return Expected("a duration such as 10m, or a time with its zone such as 2030-01-31T09:00:00Z", text);
}

absl::Status ParseValue(const std::string& text, ByteSize& value) {
  static constexpr auto kUnits = std::to_array<std::pair<const char*, double>>({
      {"", 1},
      {"b", 1},
      {"kb", 1e3},
      {"mb", 1e6},
      {"gb", 1e9},
      {"tb", 1e12},
      {"k", 0x1p10},
      {"m", 0x1p20},
      {"g", 0x1p30},
      {"t", 0x1p40},
      {"ki", 0x1p10},
      {"mi", 0x1p20},
      {"gi", 0x1p30},
      {"ti", 0x1p40},
      {"kib", 0x1p10},
      {"mib", 0x1p20},
      {"gib", 0x1p30},
      {"tib", 0x1p40},
  });
  const std::string normalized = Normalized(text);
  absl::string_view unit = normalized;
  const std::optional<double> number = ConsumeNumber(unit);
  for (const auto& [name, scale] : kUnits) {
    if (!number || unit != name) continue;
    if (*number * scale >= 0x1p63) return Expected("a size below 2^63 bytes", text);
    value.bytes = static_cast<uint64_t>(std::ceil(*number * scale));
    return absl::OkStatus();
  }
  return Expected("a size such as 256, 64KiB or 10GiB", text);
}

absl::Status ParseValue(const std::string& text, Name& value) {
  value.text = std::string(absl::StripAsciiWhitespace(text));
  return value.text.empty() ? Expected("a name of 1 to 255 bytes", text) : absl::OkStatus();
}

Flag& Flag::Required() {
  required = true;
  return *this;
}

Flag& Flag::FromEnvironment() {
  variable = "EPOCHCAST_" + absl::AsciiStrToUpper(absl::StrReplaceAll(name.substr(2), {{"-", "_"}}));
  return *this;
}

std::vector<std::string> SplitList(const std::string& text) {
  return absl::StrSplit(text, absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty());
}

}  // namespace epochcast::cli
