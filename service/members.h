#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/address.h"

namespace epochcast::service {

struct Member {
  bool operator==(const Member&) const = default;

  std::string name;
  Address address;  // Of its peer port, as this node reaches it.
};

// A name is up to 63 letters, digits, dots, dashes and underscores, so that a certificate can hold it.
absl::Status CheckMemberName(const std::string& name);

// Reads "n1=host1:7501,n2=host2:7501", in any order, with commas or white space between members. Sorts them by name.
absl::StatusOr<std::vector<Member>> ParseMembers(const std::string& text);

}  // namespace epochcast::service
