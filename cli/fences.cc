#include "absl/strings/str_cat.h"
#include "cli/client_verb.h"
#include "cli/client_verbs.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/text.h"

namespace epochcast::cli {
namespace {

class Fences final : public ClientVerb {
  Help help() const override {
    return {"fences", "List the elections' fences, or delete one", R"(
Only messages under a fence's present token get through. `campaign --fence` raises one, and it stays when its
holder has gone. After `delete`, every message under it is refused until a holder raises it again.

Examples:
  epochcast fences
  epochcast fences delete scheduler
)"};
  }

  void DeclareOwn(Flags& flags) override {
    flags.Add("ACTION", "", action_, "delete, or nothing to list them");
    flags.Add("ELECTION", "", election_, "The one whose fence to delete");
  }

  std::optional<Exit> Prepare() override {
    if (action_ && action_ != "delete") return UsageError(absl::StrCat("expected delete, but got \"", *action_, "\""));
    if (action_ && !election_) return UsageError("delete takes the name of an election");
    return std::nullopt;
  }

  static absl::Status Delete(Client& client, const std::string& election) {
    bool existed = false;
    const absl::Status status = client.DeleteFence(election, &existed);
    return !status.ok() || existed ? status
                                   : absl::NotFoundError(absl::StrCat("the election \"", election, "\" has no fence"));
  }

  Exit RunWith(Client& client) override {
    if (action_) return Delete(client, election_->text);
    const absl::StatusOr<std::vector<FenceStatus>> fences = client.ListFences();
    if (!fences.ok()) return fences.status();
    std::string json;
    std::vector<std::vector<std::string>> rows = {{"ELECTION", "TOKEN", "INDEX"}};
    for (const FenceStatus& fence : *fences) {
      absl::StrAppend(&json, R"({"election":)", JsonString(fence.election), R"(,"token":)", fence.token, R"(,"index":)",
                      fence.index, "}\n");
      rows.push_back({Escaped(fence.election), absl::StrCat(fence.token), absl::StrCat(fence.index)});
    }
    return Print(json_ ? json : FormatTable(rows));
  }

  std::optional<std::string> action_;
  std::optional<Name> election_;
};

}  // namespace

std::unique_ptr<Verb> FencesVerb() { return std::make_unique<Fences>(); }

}  // namespace epochcast::cli
