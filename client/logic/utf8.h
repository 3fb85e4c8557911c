#pragma once

#include <cstddef>
#include <string_view>

namespace epochcast::client {

// The length in bytes of the well-formed character that `text` starts with, or 0 if there is none.
size_t Utf8CharacterLength(std::string_view text);

bool IsUtf8(std::string_view text);

}  // namespace epochcast::client
