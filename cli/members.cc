#include "service/members.h"

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/client_verb.h"
#include "cli/client_verbs.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/text.h"
#include "cli/wording.h"

namespace epochcast::cli {
namespace {

// A newcomer may be started after the command.
constexpr absl::Duration kDefaultPatience = absl::Minutes(1);

std::string Json(const MemberList& list) {
  std::string text;
  for (const Member& member : list.members) {
    absl::StrAppend(&text, R"({"name":)", JsonString(member.name), R"(,"address":)", JsonString(member.address),
                    R"(,"standing":")", StandingName(member.standing), "\"}\n");
  }
  return text;
}

std::string Table(const MemberList& list) {
  std::vector<std::vector<std::string>> rows = {{"NAME", "ADDRESS", "STANDING"}};
  for (const Member& member : list.members) {
    rows.push_back(
        {Escaped(member.name), member.address.empty() ? "-" : Escaped(member.address), StandingName(member.standing)});
  }
  return FormatTable(rows);
}

// Empty for a cluster of one that has no peer port, and so takes no --members.
std::string MembersFlag(const MemberList& list) {
  std::vector<std::string> entries;
  for (const Member& member : list.members) {
    if (!member.address.empty()) entries.push_back(absl::StrCat(member.name, "=", member.address));
  }
  return absl::StrJoin(entries, ",");
}

std::string Names(const MemberList& list) {
  return absl::StrJoin(list.members, ", ", [](std::string* out, const Member& member) { *out += member.name; });
}

class Members final : public ClientVerb {
  Help help() const override {
    return {"members", "List the members, or add or remove one while the cluster serves", R"(
Start a newcomer with an empty data directory, before or after `add`, and with --members naming itself and the others.
A change shows its progress, and returns once it is complete. It gives up after a minute without progress, or after
--timeout, and running it again is harmless. `remove` also cancels an addition. With TLS, both need an --admin
certificate. Each prints the new --members, for every member's next start.

Examples:
  epochcast members
  epochcast members add n4=host4:7501
  epochcast members remove n2
)"};
  }

  void DeclareOwn(Flags& flags) override {
    flags.Add("ACTION", "", action_, "add or remove, or nothing to list them");
    flags.Add("MEMBER", "", member_, "NAME=HOST:PORT of the newcomer's peer port, or the NAME to remove");
  }

  std::optional<Exit> Prepare() override {
    if (!action_) return std::nullopt;
    if (action_ != "add" && action_ != "remove") {
      return UsageError(absl::StrCat("expected add or remove, but got \"", *action_, "\""));
    }
    if (!member_) return UsageError(adding() ? "add takes NAME=HOST:PORT" : "remove takes the name of a member");
    WarnOfNodeFailures();
    if (!adding()) {
      const absl::Status named = service::CheckMemberName(member_->text);
      return named.ok() ? std::nullopt : std::optional(UsageError(std::string(named.message())));
    }
    const absl::StatusOr<std::vector<service::Member>> parsed = service::ParseMembers(member_->text);
    if (!parsed.ok()) return UsageError(std::string(parsed.status().message()));
    if (parsed->size() > 1) return UsageError("add takes one member at a time");
    member_->text = parsed->front().name;
    address_ = parsed->front().address.ToString();
    return std::nullopt;
  }

  Exit RunWith(Client& client) override {
    if (!action_) {
      const absl::StatusOr<MemberList> list = client.Members();
      return list.ok() ? Print(json_ ? Json(*list) : Table(*list)) : list.status();
    }
    const MemberChangeOptions options{.timeout = timeout_or(kDefaultPatience),
                                      .on_progress = [this](const MemberChange& change) { ShowProgress(change); }};
    const absl::StatusOr<MemberChange> change =
        adding() ? client.AddMember(member_->text, address_, options) : client.RemoveMember(member_->text, options);
    if (absl::IsDeadlineExceeded(change.status())) {
      return Exit(1, absl::StrCat(change.status().message(), ". Run it again to go on",
                                  adding() ? ", or cancel it with `members remove " + member_->text + "`" : ""));
    }
    return change.ok() ? Report(*change) : change.status();
  }

  void ShowProgress(const MemberChange& change) {
    const auto now = std::chrono::steady_clock::now();
    if (std::exchange(waiting_for_, change.waiting_for) == change.waiting_for && now < quiet_until_) return;
    quiet_until_ = now + std::chrono::seconds(1);
    std::string line = "waiting for " + change.waiting_for;
    if (change.copied_bytes + change.remaining_bytes > 0) {
      absl::StrAppend(&line, " (", FormatBytes(change.copied_bytes), " copied, ", FormatBytes(change.remaining_bytes),
                      " to go)");
    }
    if (std::exchange(shown_, line) != line) PrintNotice(line);
  }

  absl::Status Report(const MemberChange& change) const {
    const std::string& name = member_->text;
    if (change.unchanged) {
      PrintNotice(adding() ? name + " is a member already"
                           : absl::StrCat(name, " was removed already; the members are ", Names(change.list)));
    }
    const std::string flag = MembersFlag(change.list);
    if (json_) {
      return Print(absl::StrCat(R"({"name":)", JsonString(name), R"(,"changed":)", change.unchanged ? "false" : "true",
                                R"(,"members":)", JsonString(flag), "}\n"));
    }
    std::string text = change.unchanged ? "" : absl::StrCat(adding() ? "Added " : "Removed ", name, ".\n");
    if (!flag.empty()) absl::StrAppend(&text, "From now on, start each member with:\n--members ", Escaped(flag), "\n");
    return Print(text);
  }

  bool adding() const { return action_ == "add"; }

  std::optional<std::string> action_;
  std::optional<Name> member_;
  std::string address_;
  std::string waiting_for_;
  std::string shown_;
  std::chrono::steady_clock::time_point quiet_until_;
};

}  // namespace

std::unique_ptr<Verb> MembersVerb() { return std::make_unique<Members>(); }

}  // namespace epochcast::cli
