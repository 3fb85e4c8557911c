#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/client_verb.h"
#include "cli/client_verbs.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/text.h"

namespace epochcast::cli {
namespace {

using Row = std::vector<std::string>;

const char* StateName(MemberState state) {
  switch (state) {
    case MemberState::kUnheard:
      return "unheard";
    case MemberState::kFounding:
      return "founding";
    case MemberState::kLearner:
      return "learner";
    case MemberState::kVoter:
      return "voter";
    case MemberState::kStalled:
      return "stalled";
    case MemberState::kFull:
      return "full";
  }
  return "";
}

std::string Json(const NodeStatus& node) {
  std::string text;
  for (const MemberStatus& member : node.members) {
    const bool self = member.name == node.name;
    const std::string reaches =
        absl::StrJoin(member.reaches, ",", [](std::string* out, const std::string& name) { *out += JsonString(name); });
    absl::StrAppend(&text, R"({"name":)", JsonString(member.name), R"(,"state":")", StateName(member.state),
                    R"(","reaches":[)", reaches, R"(],"leader":)", member.leader ? "true" : "false", R"(,"lag_bytes":)",
                    member.lag_unknown ? "null" : absl::StrCat(member.lag_bytes), R"(,"kept_bytes":)",
                    member.kept_bytes, R"(,"disk_free_bytes":)", member.disk_free_bytes, R"(,"self":)",
                    self ? "true" : "false", R"(,"key_index_bytes":)",
                    self ? absl::StrCat(node.key_index_bytes) : "null", "}\n");
  }
  return text;
}

Row ToRow(const NodeStatus& node, const MemberStatus& member) {
  if (member.state == MemberState::kUnheard) {
    return {Escaped(member.name), StateName(member.state), "-", "-", "-", "-", "-", "-"};
  }
  return {Escaped(member.name),
          StateName(member.state),
          member.reaches.empty() ? "none" : Escaped(absl::StrJoin(member.reaches, ",")),
          member.leader ? "yes" : "no",
          member.lag_unknown ? "unknown" : FormatBytes(member.lag_bytes),
          FormatBytes(member.kept_bytes),
          FormatBytes(member.disk_free_bytes),
          member.name == node.name ? FormatBytes(node.key_index_bytes) : "-"};
}

std::string Table(const NodeStatus& node) {
  std::vector<Row> rows = {{"MEMBER", "STATE", "LINKS", "LEADER", "LAG", "KEPT", "DISK FREE", "KEY INDEX"}};
  for (const MemberStatus& member : node.members) rows.push_back(ToRow(node, member));
  const std::string text =
      Escaped(absl::StrCat(node.name, " at ", node.endpoint, " (version ", node.version,
                           "): ", node.cluster_id.empty() ? "not founded" : "cluster " + node.cluster_id, ", ",
                           node.epoch_ts == 0 ? "no leader" : absl::StrCat("epoch ", node.epoch_ts)));
  return absl::StrCat(text, "\n", FormatTable(rows));
}

class Status final : public ClientVerb {
  Help help() const override {
    return {"status", "Show the members, as one node sees them", R"(
The first endpoint that answers is asked. The exit status is 1 unless it is ready:
it can take a broadcast, votes, reaches a majority and has caught up.

Examples:
  epochcast status
  epochcast status --endpoints n2:7401 --timeout 2s --json
)"};
  }

  void DeclareOwn(Flags& /*flags*/) override {}

  Exit RunWith(Client& client) override {
    const absl::StatusOr<NodeStatus> node = client.Status();
    if (!node.ok()) return node.status();
    absl::Status printed = Print(json_ ? Json(*node) : Table(*node));
    if (node->ready) return printed;
    return Exit(1, absl::StrCat(node->name, " is not ready: ", node->reason));
  }
};

}  // namespace

std::unique_ptr<Verb> StatusVerb() { return std::make_unique<Status>(); }

}  // namespace epochcast::cli
