#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/client_verb.h"
#include "cli/client_verbs.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/text.h"
#include "cli/wording.h"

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

const char* JsonBool(bool value) { return value ? "true" : "false"; }

std::string JsonOrNull(const std::string& text) { return text.empty() ? "null" : JsonString(text); }

std::string Json(const NodeStatus& node, const MemberStatus& member) {
  const bool self = member.name == node.name;
  const auto if_self = [self](const std::string& json) { return self ? json : "null"; };
  const std::vector<std::pair<const char*, std::string>> fields = {
      {"name", JsonString(member.name)},
      {"state", JsonString(StateName(member.state))},
      {"reaches", JsonStrings(member.reaches)},
      {"leader", JsonBool(member.leader)},
      {"lag_bytes", member.lag_unknown ? "null" : absl::StrCat(member.lag_bytes)},
      {"kept_bytes", absl::StrCat(member.kept_bytes)},
      {"disk_free_bytes", absl::StrCat(member.disk_free_bytes)},
      {"self", JsonBool(self)},
      {"key_index_bytes", if_self(absl::StrCat(node.key_index_bytes))},
      {"standing", JsonString(StandingName(member.standing))},
      {"address", JsonOrNull(member.address)},
      {"version", JsonOrNull(self ? node.version : member.version)},
      {"round_trip_seconds",
       member.round_trip ? absl::StrFormat("%.6f", absl::ToDoubleSeconds(*member.round_trip)) : "null"},
      {"cluster_id", JsonOrNull(node.cluster_id)},
      {"epoch_ts", absl::StrCat(node.epoch_ts)},
      {"elections_wait_seconds", absl::StrFormat("%.3f", absl::ToDoubleSeconds(node.elections_wait))},
      {"endpoint", if_self(JsonString(node.endpoint))},
      {"ready", if_self(JsonBool(node.ready))},
      {"reason", if_self(JsonOrNull(node.reason))},
  };
  return absl::StrCat("{\"", absl::StrJoin(fields, ",\"", absl::PairFormatter("\":")), "}\n");
}

std::string Json(const NodeStatus& node) {
  std::string text;
  for (const MemberStatus& member : node.members) text += Json(node, member);
  return text;
}

Row ToRow(const NodeStatus& node, const MemberStatus& member) {
  const bool self = member.name == node.name;
  const auto if_heard = [&](const std::string& text) { return member.state == MemberState::kUnheard ? "-" : text; };
  const auto if_known = [](const std::string& text) { return text.empty() ? "-" : Escaped(text); };
  std::string state = StateName(member.state);
  if (member.standing != MemberStanding::kVoter) absl::StrAppend(&state, ",", StandingName(member.standing));
  return {Escaped(member.name),
          state,
          if_heard(member.reaches.empty() ? "none" : Escaped(absl::StrJoin(member.reaches, ","))),
          if_heard(member.leader ? "yes" : "no"),
          if_heard(member.lag_unknown ? "unknown" : FormatBytes(member.lag_bytes)),
          if_heard(FormatBytes(member.kept_bytes)),
          if_heard(FormatBytes(member.disk_free_bytes)),
          self ? FormatBytes(node.key_index_bytes) : "-",
          if_known(member.address),
          if_known(self ? node.version : member.version),
          member.round_trip ? absl::StrFormat("%.1f ms", absl::ToDoubleMilliseconds(*member.round_trip)) : "-"};
}

std::string Table(const NodeStatus& node) {
  std::vector<Row> rows = {{"MEMBER", "STATE", "LINKS", "LEADER", "LAG", "KEPT", "DISK FREE", "KEY INDEX", "ADDRESS",
                            "VERSION", "ROUND TRIP"}};
  for (const MemberStatus& member : node.members) rows.push_back(ToRow(node, member));
  std::string text = absl::StrCat(node.name, " at ", node.endpoint, " (version ", node.version,
                                  "): ", node.cluster_id.empty() ? "not founded" : "cluster " + node.cluster_id, ", ",
                                  node.epoch_ts == 0 ? "no leader" : absl::StrCat("epoch ", node.epoch_ts));
  if (node.elections_wait > absl::ZeroDuration())
    absl::StrAppend(&text, "; ", DescribeElectionsWait(node.elections_wait));
  return absl::StrCat(Escaped(text), "\n", FormatTable(rows));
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
