#pragma once

#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "core/text.h"

namespace epochcast::service {

// A certificate's common name, and then its other DNS names.
using CertificateNames = std::vector<std::string>;

// For an error.
inline std::string Listed(const CertificateNames& names) { return core::Quote(absl::StrJoin(names, ", ")); }

}  // namespace epochcast::service
