#pragma once

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace epochcast::checkers {

template <class... Parts>
absl::Status Violation(const Parts&... parts) {
  return absl::InternalError(absl::StrCat(parts...));
}

}  // namespace epochcast::checkers
