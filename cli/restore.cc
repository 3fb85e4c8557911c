#include "absl/strings/str_cat.h"
#include "cli/node_verbs.h"
#include "cli/output.h"
#include "cli/text.h"
#include "persistence/backup_files.h"

namespace epochcast::cli {
namespace {

class Restore final : public Verb {
  Help help() const override {
    return {"restore", "Make a member's data directory from a backup", R"help(
This rebuilds a whole cluster. Stop every member, restore the same backup for each, and start them all: they found a
new cluster, whose fencing tokens are above the old one's. The members may differ from the old cluster's.
Named elections then wait 60s, for the old cluster's leases to run out.
To replace one member, do not restore: start it with an empty data directory.

Examples:
  epochcast restore backups/monday --data-dir /var/lib/epochcast
)help"};
  }

  void Declare(Flags& flags) override {
    flags.Add("BACKUP", "BACKUP", backup_, "The directory that `epochcast backup` wrote, or the file in it").Required();
    flags.Add("--data-dir", "DIR", data_dir_, "A new or empty directory").Required().FromEnvironment();
  }

  Exit Run() override {
    if (data_dir_.empty()) return UsageError("--data-dir is empty");
    if (const absl::Status restored = persistence::Restore(backup_, data_dir_); !restored.ok()) return restored;
    return Print(absl::StrCat("restored ", Escaped(data_dir_),
                              ". Restore the same backup for every other member, then start them all.\n"));
  }

  std::string backup_;
  std::string data_dir_;
};

}  // namespace

std::unique_ptr<Verb> RestoreVerb() { return std::make_unique<Restore>(); }

}  // namespace epochcast::cli
