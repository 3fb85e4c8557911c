#include "service/access/rules.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "access/access.pb.h"
#include "google/protobuf/io/tokenizer.h"
#include "google/protobuf/text_format.h"

namespace epochcast::service {
namespace {

using google::protobuf::TextFormat;
using Patterns = google::protobuf::RepeatedPtrField<std::string>;

absl::Status InLine(int line_from_zero, absl::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat("line ", line_from_zero + 1, ": ", cause));
}

struct FirstError final : google::protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION < 4022000
  void AddError(int line, int /*column*/, const std::string& message) override {
#else
  void RecordError(int line, int /*column*/, absl::string_view message) override {
#endif
    status.Update(InLine(line, absl::StripSuffix(message, ".")));
  }

  absl::Status status;
};

absl::Status Read(const access::Grant& grant, core::NameSet& to, Rights& rights) {
  absl::Status status;
  const auto add = [&](const char* what, const Patterns& patterns, core::NameSet& names) {
    for (const std::string& pattern : patterns) status.Update(names.Add(what, pattern));
  };
  add("the certificate name", grant.to(), to);
  add("the topic", grant.publish(), rights[Right::kPublish]);
  add("the topic", grant.read(), rights[Right::kRead]);
  add("the cursor", grant.cursor(), rights[Right::kCursor]);
  add("the election", grant.campaign(), rights[Right::kCampaign]);
  add("the election", grant.watch(), rights[Right::kWatch]);
  // A candidate learns who holds its election anyway.
  rights[Right::kWatch].Add(rights[Right::kCampaign]);
  rights.status = grant.status() || !std::ranges::all_of(rights.names, &core::NameSet::empty);
  return status;
}

}  // namespace

absl::StatusOr<AccessRules> AccessRules::Parse(std::string text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  // That is what a failed copy or a full disk leaves.
  if (absl::StripAsciiWhitespace(text).empty()) {
    return absl::InvalidArgumentError("it is empty. To grant nothing, write `grant: []`");
  }
  FirstError error;
  TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  access::File file;
  if (!parser.ParseFromString(text, &file)) return error.status;

  AccessRules rules;
  for (const access::Grant& grant : file.grant()) {
    ++rules.grants_;
    core::NameSet to;
    Rights rights;
    if (const absl::Status status = Read(grant, to, rights); !status.ok()) {
      return absl::InvalidArgumentError(absl::StrCat("grant ", rules.grants_, ": ", status.message()));
    }
    rules.GrantedTo(to.patterns()).Add(rights);
  }
  return rules;
}

Rights& AccessRules::GrantedTo(const std::vector<std::string>& patterns) {
  const auto [entry, is_new] = by_grantees_.try_emplace(patterns);
  if (!is_new) return entry->second;
  for (const std::string& pattern : patterns) {
    by_pattern_.emplace(pattern, &entry->second);
    if (pattern.ends_with('*')) prefix_lengths_.insert(pattern.size() - 1);
  }
  return entry->second;
}

std::vector<const Rights*> AccessRules::For(const CertificateNames& names) const {
  std::vector<const Rights*> granted;
  const auto add = [&](const std::string& pattern) {
    for (auto [entry, end] = by_pattern_.equal_range(pattern); entry != end; ++entry) granted.push_back(entry->second);
  };
  for (const std::string& name : names) {
    add(name);
    for (const size_t length : prefix_lengths_) {
      if (length <= name.size()) add(name.substr(0, length) + "*");
    }
  }
  return granted;
}

}  // namespace epochcast::service
