// What more than one verb says.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "epochcast/members.h"

namespace epochcast::cli {

inline const char* StandingName(MemberStanding standing) {
  if (standing == MemberStanding::kNewcomer) return "newcomer";
  return standing == MemberStanding::kLeaving ? "leaving" : "voter";
}

inline std::string DescribeElectionsWait(absl::Duration left) {
  return absl::StrCat("named elections open in ", absl::FormatDuration(absl::Ceil(left, absl::Seconds(1))),
                      ", once every lease from before the restore has run out");
}

}  // namespace epochcast::cli
