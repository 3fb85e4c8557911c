#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/client_verb.h"
#include "cli/client_verbs.h"
#include "cli/output.h"
#include "cli/settings.h"
#include "cli/table.h"
#include "cli/text.h"

namespace epochcast::cli {
namespace {

std::string Json(const std::vector<NamedCursor>& cursors) {
  std::string text;
  for (const NamedCursor& named : cursors) {
    absl::StrAppendFormat(&text, R"({"name":%s,"cursor":%s,"index":%d,"lag":%d,"behind_seconds":%.3f,"margin":%d})",
                          JsonString(named.name), JsonString(named.cursor), named.index, named.lag,
                          absl::ToDoubleSeconds(named.behind), named.margin);
    text += '\n';
  }
  return text;
}

std::string Table(const std::vector<NamedCursor>& cursors) {
  std::vector<std::vector<std::string>> rows = {{"NAME", "INDEX", "LAG", "BEHIND", "CURSOR"}};
  for (const NamedCursor& named : cursors) {
    const std::string behind = named.lag == 0 ? "-" : absl::FormatDuration(absl::Ceil(named.behind, absl::Seconds(1)));
    rows.push_back({Escaped(named.name), absl::StrCat(named.index), absl::StrCat(named.lag),
                    named.margin < 0 ? "overtaken" : behind, Escaped(named.cursor)});
  }
  return FormatTable(rows);
}

class Cursors final : public ClientVerb {
  Help help() const override {
    return {"cursors", "List the named cursors with their lag, or set or delete one", R"(
`subscribe --name` reads under a named cursor. LAG is about how many messages follow it, whatever their topics,
and BEHIND is the age of the first. After `set` or `delete`, whoever is reading under the name can save no more.

Examples:
  epochcast cursors
  epochcast cursors set billing --to now
  epochcast cursors delete billing
)"};
  }

  void DeclareOwn(Flags& flags) override {
    flags.Add("ACTION", "", action_, "set or delete, or nothing to list them");
    flags.Add("NAME", "", name_, "The one to set or delete");
    flags.Add("--to", "start|now|INDEX|CURSOR", to_, "Where to set it");
  }

  std::optional<Exit> Prepare() override {
    if (action_ && action_ != "set" && action_ != "delete") {
      return UsageError(absl::StrCat("expected set or delete, but got \"", *action_, "\""));
    }
    if (action_ && !name_) return UsageError(*action_ + " takes the name of a cursor");
    if (to_ && action_ != "set") return UsageError("--to goes only with set");
    if (action_ == "set" && Unwrapped(to_.value_or("")).empty()) {
      return UsageError("set needs --to, with start, now, an index or a cursor");
    }
    return std::nullopt;
  }

  Exit RunWith(Client& client) override {
    if (action_ == "set") return client.SetCursor(name_->text, Unwrapped(*to_));
    if (action_) return Delete(client, name_->text);
    const absl::StatusOr<std::vector<NamedCursor>> cursors = client.ListCursors();
    if (!cursors.ok()) return cursors.status();
    return Print(json_ ? Json(*cursors) : Table(*cursors));
  }

  static absl::Status Delete(Client& client, const std::string& name) {
    bool existed = false;
    const absl::Status status = client.DeleteCursor(name, &existed);
    return !status.ok() || existed ? status : absl::NotFoundError(absl::StrCat("there is no cursor \"", name, "\""));
  }

  std::optional<std::string> action_;
  std::optional<Name> name_;
  std::optional<std::string> to_;
};

}  // namespace

std::unique_ptr<Verb> CursorsVerb() { return std::make_unique<Cursors>(); }

}  // namespace epochcast::cli
