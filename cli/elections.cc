#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cli/client_verb.h"
#include "cli/client_verbs.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/text.h"

namespace epochcast::cli {
namespace {

class Elections final : public ClientVerb {
  Help help() const override {
    return {"elections", "List the live elections, with their holders", R"(
An election is live while it has a holder or a candidate, or a watcher on the node that answers.

Examples:
  epochcast elections
  epochcast elections --json
)"};
  }

  void DeclareOwn(Flags& /*flags*/) override {}

  Exit RunWith(Client& client) override {
    const absl::StatusOr<std::vector<LiveElection>> elections = client.Elections();
    if (!elections.ok()) return elections.status();
    if (!json_) return Print(Table(*elections));
    std::string text;
    for (const LiveElection& election : *elections) text += Json(election);
    return Print(text);
  }

  static std::string Json(const LiveElection& election) {
    return absl::StrCat(R"({"election":)", JsonString(election.name), R"(,"ts":)", election.epoch.ts, R"(,"holder":)",
                        JsonString(election.epoch.holder), R"(,"leader":)", JsonString(election.epoch.leader),
                        R"(,"ttl_seconds":)", absl::ToDoubleSeconds(election.ttl), R"(,"candidates":)",
                        election.candidates, "}\n");
  }

  static std::string Table(const std::vector<LiveElection>& elections) {
    std::vector<std::vector<std::string>> rows = {{"NAME", "TOKEN", "TTL", "LEADER", "CANDIDATES", "HOLDER"}};
    for (const LiveElection& election : elections) {
      const Epoch& epoch = election.epoch;
      const auto if_held = [&](const std::string& text) { return epoch.has_leader() ? text : "-"; };
      rows.push_back({Escaped(election.name), if_held(absl::StrCat(epoch.ts)),
                      if_held(absl::FormatDuration(election.ttl)), if_held(Escaped(epoch.leader)),
                      absl::StrCat(election.candidates),
                      if_held(epoch.holder.empty() ? "(no --value)" : Escaped(epoch.holder))});
    }
    return FormatTable(rows);
  }
};

}  // namespace

std::unique_ptr<Verb> ElectionsVerb() { return std::make_unique<Elections>(); }

}  // namespace epochcast::cli
