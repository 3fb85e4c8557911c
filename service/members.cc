#include "service/members.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/ids.h"
#include "core/text.h"

namespace epochcast::service {
namespace {

constexpr size_t kMaxNameLength = 63;

template <class... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

std::vector<std::string> SplitEntries(const std::string& text) {
  const std::string tight = absl::StrJoin(absl::StrSplit(text, '='), "=", [](std::string* out, absl::string_view part) {
    absl::StrAppend(out, absl::StripAsciiWhitespace(part));
  });
  return absl::StrSplit(tight, absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty());
}

absl::StatusOr<Member> ParseMember(const std::string& entry) {
  const size_t equals = entry.find('=');
  if (equals == std::string::npos) return Invalid(core::Quote(entry), " is not NAME=HOST:PORT");
  std::string name = entry.substr(0, equals);
  if (absl::Status named = CheckMemberName(name); !named.ok()) return named;
  absl::StatusOr<Address> address = ParseAddress(entry.substr(equals + 1));
  if (!address.ok()) return Invalid("for ", name, ", ", address.status().message());
  return Member{std::move(name), *std::move(address)};
}

}  // namespace

absl::Status CheckMemberName(const std::string& name) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_'; };
  if (!name.empty() && name.size() <= kMaxNameLength && std::ranges::all_of(name, allowed)) return absl::OkStatus();
  return Invalid("the name ", core::Quote(name), " is not 1 to ", kMaxNameLength,
                 " letters, digits, dots, dashes and underscores");
}

absl::StatusOr<std::vector<Member>> ParseMembers(const std::string& text) {
  const std::vector<std::string> entries = SplitEntries(text);
  if (entries.empty() || entries.size() > core::kSlots) {
    return Invalid("a cluster has 1 to ", core::kMaxMembers, " members, and one more while one is replaced, not ",
                   entries.size());
  }
  std::vector<Member> members;
  for (const std::string& entry : entries) {
    absl::StatusOr<Member> member = ParseMember(entry);
    if (!member.ok()) return member.status();
    for (const Member& earlier : members) {
      if (earlier.name == member->name) return Invalid(earlier.name, " is listed twice");
      if (absl::EqualsIgnoreCase(earlier.address.ToString(), member->address.ToString())) {
        return Invalid(earlier.name, " and ", member->name, " have the same address, ", earlier.address.ToString());
      }
    }
    members.push_back(*std::move(member));
  }
  std::ranges::sort(members, {}, &Member::name);
  return members;
}

}  // namespace epochcast::service
