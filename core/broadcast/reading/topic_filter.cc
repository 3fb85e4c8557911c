#include "core/broadcast/reading/topic_filter.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/limits.h"
#include "core/text.h"

namespace epochcast::core {

absl::StatusOr<TopicFilter> TopicFilter::From(const std::vector<std::string>& patterns) {
  if (patterns.size() > kMaxTopicFilters) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", patterns.size(), " topics, and the limit is ", kMaxTopicFilters));
  }
  TopicFilter filter;
  if (patterns.empty()) filter.prefixes_.emplace_back();
  for (const std::string& pattern : patterns) {
    const std::string stem = pattern.substr(0, pattern.find('*'));
    if (absl::Status size = CheckSize("the topic", stem.size(), kMaxNameBytes); !size.ok()) return size;
    if (stem.size() == pattern.size()) {
      filter.exact_.insert(stem);
    } else if (stem.size() + 1 == pattern.size()) {
      filter.prefixes_.push_back(stem);
    } else {
      return absl::InvalidArgumentError("the topic " + Quote(pattern) +
                                        " has a * before its end; only a prefix can be matched");
    }
  }
  std::ranges::sort(filter.prefixes_);
  std::vector<std::string> shortest;
  for (std::string& prefix : filter.prefixes_) {
    if (shortest.empty() || !prefix.starts_with(shortest.back())) shortest.push_back(std::move(prefix));
  }
  filter.prefixes_ = std::move(shortest);
  return filter;
}

bool TopicFilter::Matches(std::string_view topic) const {
  const auto above = std::upper_bound(prefixes_.begin(), prefixes_.end(), topic);
  return (above != prefixes_.begin() && topic.starts_with(*std::prev(above))) || exact_.contains(topic);
}

}  // namespace epochcast::core
