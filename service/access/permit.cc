#include "service/access/permit.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "core/broadcast/reading/topic_filter.h"
#include "core/text.h"

namespace epochcast::service {
namespace {

struct Wording {
  const char* verb;
  const char* noun;
};

// In the order of Right.
constexpr auto kWordings = std::to_array<Wording>({
    {"publish to", "topic"},
    {"read", "topic"},
    {"use", "cursor"},
    {"campaign in", "election"},
    {"watch", "election"},
});

const Wording& WordingOf(Right right) { return kWordings.at(static_cast<size_t>(right)); }

}  // namespace

bool Permit::TakeChange() {
  const uint64_t version = restricted() ? file_->version() : 0;
  return std::exchange(taken_version_, version) != version;
}

bool Permit::Allows(Right right, std::string_view name) {
  return AnyGrant([&](const Rights& rights) { return rights[right].Has(name); });
}

absl::Status Permit::CheckSome(Right right) {
  if (AnyGrant([&](const Rights& rights) { return !rights[right].empty(); })) return absl::OkStatus();
  return Refusal(absl::StrCat(WordingOf(right).verb, " any ", WordingOf(right).noun));
}

absl::Status Permit::CheckStatus() {
  return trusted_ || AnyGrant([](const Rights& rights) { return rights.status; }) ? absl::OkStatus()
                                                                                  : Refusal("do anything");
}

absl::StatusOr<std::vector<std::string>> Permit::FilterFor(std::vector<std::string> asked) {
  if (!restricted()) return asked;
  if (absl::Status sound = core::TopicFilter::From(asked).status(); !sound.ok()) return sound;
  if (asked.empty() || std::ranges::count(asked, "*") > 0) {
    core::NameSet readable;
    for (const Rights* rights : granted()) readable.Add((*rights)[Right::kRead]);
    // An empty filter would match everything.
    if (readable.empty()) return Refusal("read any topic");
    return readable.patterns();
  }
  if (absl::Status within = CheckReadable(asked); !within.ok()) return within;
  return asked;
}

absl::Status Permit::CheckReadable(const std::vector<std::string>& patterns) {
  for (const std::string& pattern : patterns) {
    if (AnyGrant([&](const Rights& rights) { return rights[Right::kRead].Covers(pattern); })) continue;
    return pattern.ends_with('*') ? Refusal("read all of " + core::Quote(pattern)) : Refusal(Right::kRead, pattern);
  }
  return absl::OkStatus();
}

const std::vector<const Rights*>& Permit::granted() {
  if (const uint64_t version = file_->version(); version != version_) {
    version_ = version;
    rules_ = file_->rules();
    granted_ = rules_->For(names_);
  }
  return granted_;
}

bool Permit::AnyGrant(absl::FunctionRef<bool(const Rights&)> allows) {
  return !restricted() || std::ranges::any_of(granted(), [&](const Rights* rights) { return allows(*rights); });
}

absl::Status Permit::Refusal(Right right, std::string_view name) const {
  return Refusal(absl::StrCat(WordingOf(right).verb, " the ", WordingOf(right).noun, " ", core::Quote(name)));
}

absl::Status Permit::Refusal(const std::string& what) const {
  return absl::PermissionDeniedError(absl::StrCat("the node's --access file does not let ", Listed(names_), " ", what));
}

}  // namespace epochcast::service
