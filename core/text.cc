#include "core/text.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace epochcast::core {

std::string Quote(std::string_view text) {
  constexpr size_t kShown = 80;
  return absl::StrCat("\"", absl::CHexEscape(ToAbsl(text.substr(0, kShown))), text.size() > kShown ? "...\"" : "\"");
}

}  // namespace epochcast::core
