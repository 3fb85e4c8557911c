#pragma once

#include <chrono>
#include <functional>
#include <source_location>
#include <string>

#include "absl/status/statusor.h"

namespace epochcast::process {

using namespace std::chrono_literals;

using Duration = std::chrono::milliseconds;
using Where = std::source_location;

// How long anything may take. It is far above what a loaded machine needs, and only a failing test waits it out.
inline constexpr Duration kPatience = 30s;

// The one clock of all histories, in every process.
inline std::chrono::nanoseconds Now() { return std::chrono::steady_clock::now().time_since_epoch(); }

// Fails the test and ends it by an exception, so that a story needs no error handling.
[[noreturn]] void Abandon(const std::string& why, Where where = Where::current());

// Returns once `holds` does, or abandons the test.
void Await(const std::string& what, const std::function<bool()>& holds, Where where = Where::current(),
           Duration patience = kPatience);

inline void Must(const absl::Status& status, Where where = Where::current()) {
  if (!status.ok()) Abandon(status.ToString(), where);
}

template <class T>
T Must(absl::StatusOr<T> result, Where where = Where::current()) {
  Must(result.status(), where);
  return *std::move(result);
}

}  // namespace epochcast::process
