#pragma once

#include <cstdio>
#include <cstdlib>
#include <source_location>

namespace epochcast::core {

// Asserts what only a programmer can break. It stays on in release builds, since stopping beats a wrong answer.
inline void Check(bool holds, const char* invariant, std::source_location at = std::source_location::current()) {
  if (holds) [[likely]] {
    return;
  }
  std::fprintf(stderr, "%s:%u: broken invariant: %s\n", at.file_name(), at.line(), invariant);
  std::abort();
}

}  // namespace epochcast::core
