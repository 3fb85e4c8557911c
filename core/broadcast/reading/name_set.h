#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace epochcast::core {

// Names, given by patterns: an exact name, or a prefix that ends in `*`. It starts empty.
class NameSet {
 public:
  // INVALID_ARGUMENT for a pattern that is too long, or has a wildcard of another kind. `what` is as in "the topic".
  absl::Status Add(const std::string& what, const std::string& pattern);
  void Add(const NameSet& other);

  bool empty() const { return exact_.empty() && prefixes_.empty(); }
  bool Has(std::string_view name) const { return HasPrefixOf(name) || exact_.contains(name); }
  // Whether it has every name that `pattern` stands for.
  bool Covers(std::string_view pattern) const;
  // The fewest that give this set.
  std::vector<std::string> patterns() const;

 private:
  using Sorted = std::set<std::string, std::less<>>;

  bool HasPrefixOf(std::string_view name) const;
  void AddPrefix(const std::string& prefix);

  Sorted exact_;
  // None begins with another. So only the last that is not above a name can match it.
  Sorted prefixes_;
};

}  // namespace epochcast::core
