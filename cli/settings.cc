#include "cli/settings.h"

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "cli/line_splitter.h"

namespace epochcast::cli {
namespace {

bool IsQuote(char c) { return c == '"' || c == '\''; }

bool Exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

size_t EditDistance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replacing = diagonal + (letter == b[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replacing, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string Unwrapped(std::string_view text) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::string value(text);
  absl::StripAsciiWhitespace(&value);
  if (value.size() >= 2 && IsQuote(value.front()) && value.back() == value.front()) {
    value = value.substr(1, value.size() - 2);
    absl::StripAsciiWhitespace(&value);
  }
  return value;
}

absl::StatusOr<std::string> MeantPath(const std::string& given) {
  const auto refuse = [&given](const auto&... cause) {
    return absl::InvalidArgumentError(absl::StrCat("the path \"", given, "\" ", cause...));
  };
  std::string path = Unwrapped(given);
  if (Exists(given)) {
    if (path == given || !Exists(path)) return given;
    return refuse("exists, and so does \"", path, "\". Move the wrong one away");
  }
  if (path.empty() || Exists(path)) return path;
  if (path.starts_with('~')) return refuse("starts with a ~ that no shell has expanded. Write it in full");
  if (absl::StrContains(path, "${") || path.starts_with('$'))
    return refuse("has a variable that no shell has expanded");
  if (absl::StrContains(path, " #") || absl::StrContains(path, "\t#")) {
    return refuse("ends in a comment. Put that on a line of its own");
  }
  if (IsQuote(path.front()) || IsQuote(path.back())) return refuse("has a quote without its partner");
  // What a word processor or a web page makes of spaces and quotes.
  for (const char* stray : {"\u00a0", "\u200b", "\u2018", "\u2019", "\u201c", "\u201d"}) {
    if (path.starts_with(stray) || path.ends_with(stray)) return refuse("has a typographic space or quote at one end");
  }
  return path;
}

std::string MeantVariable(const std::string& name, const std::vector<std::string>& known) {
  constexpr size_t kMostSlips = 2;
  if (known.empty() || std::ranges::find(known, name) != known.end()) return "";
  const auto slips = [upper = absl::AsciiStrToUpper(Unwrapped(name))](const std::string& each) {
    return EditDistance(upper, each);
  };
  const std::string& nearest = *std::ranges::min_element(known, {}, slips);
  return slips(nearest) <= kMostSlips ? nearest : "";
}

}  // namespace epochcast::cli
