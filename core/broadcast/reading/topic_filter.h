#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace epochcast::core {

// Matches topics against exact names, and against prefixes that end in `*`. With no patterns it matches all.
class TopicFilter {
 public:
  static absl::StatusOr<TopicFilter> From(const std::vector<std::string>& patterns);

  bool Matches(std::string_view topic) const;

 private:
  std::set<std::string, std::less<>> exact_;
  // Sorted, and none begins with another. So only the last that is not above a topic can match it.
  std::vector<std::string> prefixes_;
};

}  // namespace epochcast::core
