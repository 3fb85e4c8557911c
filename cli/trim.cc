#include "absl/strings/str_cat.h"
#include "cli/client_verb.h"
#include "cli/client_verbs.h"
#include "cli/output.h"
#include "cli/settings.h"
#include "cli/text.h"

namespace epochcast::cli {
namespace {

class Trim final : public ClientVerb {
  Help help() const override {
    return {"trim", "Drop old messages from each endpoint, for good", R"help(
A node drops only its own copies, so list every member in --endpoints. The exit status is 1 if any failed.
A subscriber that has not got past the cursor then gets an error, so without --force a node refuses to pass
a named cursor.

Examples:
  epochcast trim --before "$(cat orders.cursor)" --endpoints n1:7401,n2:7401,n3:7401
)help"};
  }

  void DeclareOwn(Flags& flags) override {
    flags.Add("--before", "CURSOR", before_, "Drop every message that this cursor is past").Required();
    flags.AddSwitch("--force", force_, "Even past named cursors, whose readers then get an error");
  }

  std::optional<Exit> Prepare() override {
    before_ = Unwrapped(before_);
    if (before_.empty()) return UsageError("--before is empty");
    return std::nullopt;
  }

  Exit RunWith(Client& client) override {
    std::string text;
    bool failed = false;
    for (const auto& [endpoint, oldest] : client.Trim(before_, force_)) {
      if (!oldest.ok()) {
        failed = true;
        PrintNotice(absl::StrCat("cannot trim ", endpoint, ": ", oldest.status().message()));
      } else if (json_) {
        absl::StrAppend(&text, R"({"endpoint":)", JsonString(endpoint), R"(,"oldest_cursor":)", JsonString(*oldest),
                        "}\n");
      } else {
        absl::StrAppend(&text, endpoint, ": trimmed, oldest cursor ", Escaped(*oldest), "\n");
      }
    }
    const absl::Status printed = Print(text);
    return failed ? Exit(1) : printed;
  }

  std::string before_;
  bool force_ = false;
};

}  // namespace

std::unique_ptr<Verb> TrimVerb() { return std::make_unique<Trim>(); }

}  // namespace epochcast::cli
