#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/access/certificate_names.h"
#include "service/access/rights.h"

namespace epochcast::service {

// What one version of the access file grants.
class AccessRules {
 public:
  // INVALID_ARGUMENT names the line or the grant.
  static absl::StatusOr<AccessRules> Parse(std::string text);

  // All that is granted to any of the names.
  Rights For(const CertificateNames& names) const;
  size_t size() const { return grants_.size(); }

 private:
  struct Grant {
    core::NameSet to;
    Rights rights;
  };

  std::vector<Grant> grants_;
};

}  // namespace epochcast::service
