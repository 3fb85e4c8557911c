#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/access/certificate_names.h"
#include "service/access/rights.h"

namespace epochcast::service {

// What one version of the access file grants.
class AccessRules {
 public:
  AccessRules() = default;
  // It points into itself.
  AccessRules(AccessRules&&) = default;
  AccessRules& operator=(AccessRules&&) = default;

  // INVALID_ARGUMENT names the line or the grant.
  static absl::StatusOr<AccessRules> Parse(std::string text);

  // All that is granted to any of the names. It takes a few look-ups, however long the file is.
  std::vector<const Rights*> For(const CertificateNames& names) const;
  size_t grants() const { return grants_; }

 private:
  Rights& GrantedTo(const std::vector<std::string>& patterns);

  size_t grants_ = 0;
  // Grants to the same certificates are merged.
  std::map<std::vector<std::string>, Rights> by_grantees_;
  std::multimap<std::string, const Rights*, std::less<>> by_pattern_;
  std::set<size_t> prefix_lengths_;
};

}  // namespace epochcast::service
