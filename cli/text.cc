#include "cli/text.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/logic/utf8.h"

namespace epochcast::cli {
namespace {

// The bytes that need no thought in either form.
constexpr std::array<bool, 256> kPlain = [] {
  std::array<bool, 256> plain{};
  for (int byte = ' '; byte < 0x7F; ++byte) plain[byte] = byte != '"' && byte != '\\';
  return plain;
}();

// Moves the plain bytes at the front of `text` to `out`, and returns whether anything is left.
bool MovePlain(std::string_view& text, std::string& out) {
  const auto length = std::ranges::find_if_not(text, [](uint8_t byte) { return kPlain[byte]; }) - text.begin();
  out += text.substr(0, length);
  text.remove_prefix(length);
  return !text.empty();
}

// Controls, line separators, and the overrides and isolates of text direction.
bool IsDisruptive(char32_t c) {
  return c < 0x20 || (c >= 0x7F && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
}

const char* ShortEscape(char32_t c) { return c == '\n' ? "\\n" : c == '\r' ? "\\r" : c == '\t' ? "\\t" : nullptr; }

}  // namespace

void AppendEscaped(std::string& out, std::string_view text) {
  while (MovePlain(text, out)) {
    const auto [code_point, length] = client::FirstCharacter(text);
    const std::string_view bytes = text.substr(0, std::max<size_t>(length, 1));
    text.remove_prefix(bytes.size());
    if (length > 0 && !IsDisruptive(code_point)) {
      out += bytes;
    } else if (const char* escape = ShortEscape(code_point)) {
      out += escape;
    } else {
      for (const uint8_t byte : bytes) absl::StrAppend(&out, "\\x", absl::Hex(byte, absl::kZeroPad2));
    }
  }
}

std::string Escaped(std::string_view text) {
  std::string out;
  AppendEscaped(out, text);
  return out;
}

bool AppendJsonString(std::string& out, std::string_view text) {
  const size_t start = out.size();
  out += '"';
  while (MovePlain(text, out)) {
    const auto [code_point, length] = client::FirstCharacter(text);
    if (length == 0) {
      out.resize(start);
      return false;
    }
    if (const char* escape = ShortEscape(code_point)) {
      out += escape;
    } else if (IsDisruptive(code_point)) {
      absl::StrAppend(&out, "\\u", absl::Hex(static_cast<uint32_t>(code_point), absl::kZeroPad4));
    } else {
      if (length == 1) out += '\\';
      out += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  out += '"';
  return true;
}

std::string JsonString(std::string_view text) {
  std::string out;
  return AppendJsonString(out, text) ? out : JsonString(Escaped(text));
}

std::string JsonStrings(const std::vector<std::string>& texts) {
  std::string json = "[";
  for (const std::string& text : texts) json += (json.size() > 1 ? "," : "") + JsonString(text);
  return json + "]";
}

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  static constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return absl::StrFormat("%.1f %s", amount, kUnits[unit]);
}

}  // namespace epochcast::cli
