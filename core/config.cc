#include "core/config.h"

#include "absl/strings/str_cat.h"

namespace epochcast::core {

std::string Config::NamesOf(RankSet ranks) const {
  std::string names;
  for (const Rank rank : ranks) absl::StrAppend(&names, names.empty() ? "" : ", ", NameOf(rank));
  return names;
}

Rank Config::RankOf(const std::string& name) const {
  return everyone().Where([&](Rank rank) { return NameOf(rank) == name; }).highest();
}

}  // namespace epochcast::core
