#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/broadcast/reading/name_set.h"

namespace epochcast::core {

// Matches topics against exact names, and against prefixes that end in `*`. With no patterns it matches all.
class TopicFilter {
 public:
  static absl::StatusOr<TopicFilter> From(const std::vector<std::string>& patterns);

  bool Matches(std::string_view topic) const { return topics_.empty() || topics_.Has(topic); }

 private:
  NameSet topics_;
};

}  // namespace epochcast::core
