#pragma once

#include <cstddef>
#include <string_view>

namespace epochcast::client {

struct Utf8Character {
  char32_t code_point = 0;
  // In bytes.
  size_t length = 0;
};

// The well-formed character that `text` starts with. Its length is 0 if there is none.
Utf8Character FirstCharacter(std::string_view text);

bool IsUtf8(std::string_view text);

}  // namespace epochcast::client
