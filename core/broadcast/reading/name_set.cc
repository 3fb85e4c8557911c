#include "core/broadcast/reading/name_set.h"

#include <algorithm>
#include <iterator>

#include "core/limits.h"
#include "core/text.h"

namespace epochcast::core {
namespace {

// Where the first wildcard of NATS, MQTT or AMQP stands, other than `*`. A name such as "c#" or "#general" has none.
size_t FindForeignWildcard(const std::string& pattern) {
  for (size_t start = 0; start < pattern.size();) {
    const size_t end = std::min(pattern.find_first_of("./", start), pattern.size());
    if (end == start + 1 && std::string_view(">#+").find(pattern[start]) != std::string_view::npos) return start;
    start = end + 1;
  }
  return std::string::npos;
}

}  // namespace

absl::Status NameSet::Add(const std::string& what, const std::string& pattern) {
  const std::string stem = pattern.substr(0, pattern.find('*'));
  if (absl::Status size = CheckSize(what.c_str(), stem.size(), kMaxNameBytes); !size.ok()) return size;
  if (const size_t at = FindForeignWildcard(pattern); at < stem.size()) {
    return absl::InvalidArgumentError(what + " " + Quote(pattern) + " has a " + pattern[at] +
                                      ", which is no wildcard here; only a prefix can be matched, as by " +
                                      Quote(pattern.substr(0, at) + "*"));
  }
  if (stem.size() + 1 < pattern.size()) {
    return absl::InvalidArgumentError(what + " " + Quote(pattern) +
                                      " has a * before its end; only a prefix can be matched, as by " +
                                      Quote(stem + "*"));
  }
  if (stem.size() < pattern.size()) {
    AddPrefix(stem);
  } else {
    exact_.insert(stem);
  }
  return absl::OkStatus();
}

void NameSet::Add(const NameSet& other) {
  exact_.insert(other.exact_.begin(), other.exact_.end());
  for (const std::string& prefix : other.prefixes_) AddPrefix(prefix);
}

bool NameSet::Covers(std::string_view pattern) const {
  return pattern.ends_with('*') ? HasPrefixOf(pattern.substr(0, pattern.size() - 1)) : Has(pattern);
}

std::vector<std::string> NameSet::patterns() const {
  std::vector<std::string> patterns;
  for (const std::string& name : exact_) {
    if (!HasPrefixOf(name)) patterns.push_back(name);
  }
  for (const std::string& prefix : prefixes_) patterns.push_back(prefix + "*");
  return patterns;
}

bool NameSet::HasPrefixOf(std::string_view name) const {
  const auto above = prefixes_.upper_bound(name);
  return above != prefixes_.begin() && name.starts_with(*std::prev(above));
}

void NameSet::AddPrefix(const std::string& prefix) {
  if (HasPrefixOf(prefix)) return;
  auto longer = std::next(prefixes_.insert(prefix).first);
  while (longer != prefixes_.end() && longer->starts_with(prefix)) longer = prefixes_.erase(longer);
}

}  // namespace epochcast::core
