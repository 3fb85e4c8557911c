#include "core/broadcast/reading/topic_filter.h"

#include "absl/strings/str_cat.h"
#include "core/limits.h"

namespace epochcast::core {

absl::StatusOr<TopicFilter> TopicFilter::From(const std::vector<std::string>& patterns) {
  if (patterns.size() > kMaxTopicFilters) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", patterns.size(), " topics, and the limit is ", kMaxTopicFilters));
  }
  TopicFilter filter;
  for (const std::string& pattern : patterns) {
    if (absl::Status added = filter.topics_.Add("the topic", pattern); !added.ok()) return added;
  }
  return filter;
}

}  // namespace epochcast::core
