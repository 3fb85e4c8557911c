#include <unistd.h>

#include <chrono>

#include "absl/strings/str_cat.h"
#include "cli/client_verb.h"
#include "cli/node_verbs.h"
#include "cli/output.h"
#include "cli/stop_signals.h"
#include "cli/text.h"
#include "persistence/backup_files.h"

namespace epochcast::cli {
namespace {

class Backup final : public ClientVerb {
  using Clock = std::chrono::steady_clock;

  Help help() const override {
    return {"backup", "Copy a running node's store to a directory here", R"help(
The copy holds every message acknowledged before the call, and is verified as it arrives. It appears as
DIR/epochcast.backup only once it is whole. With TLS, the node must list your certificate under --admin.

Examples:
  epochcast backup "backups/$(date +%F)" --endpoints n1:7401,n2:7401,n3:7401
)help"};
  }

  void DeclareOwn(Flags& flags) override { flags.Add("DIR", "DIR", directory_, "A new or empty directory").Required(); }

  std::optional<Exit> Prepare() override {
    if (directory_.empty()) return UsageError("DIR is empty");
    BlockStopSignals();
    return std::nullopt;
  }

  Exit RunWith(Client& client) override {
    const auto saver = persistence::BackupSaver::Create(directory_);
    if (!saver.ok()) return saver.status();
    const StopSignals signals(absl::Seconds(5), [&] { client.Close(); });
    absl::Status status = client.Backup([&](std::string_view chunk, uint64_t estimated_bytes) {
      ShowProgress(bytes_ += chunk.size(), estimated_bytes);
      return (*saver)->Append(chunk);
    });
    if (status.ok()) status = (*saver)->Finish();
    if (!status.ok())
      return signals.received() ? Exit(signals.exit_code(), "interrupted; no backup was saved") : status;

    const std::string file = std::filesystem::path(directory_) / persistence::kBackupName;
    return Print(json_ ? absl::StrCat(R"({"file":)", JsonString(file), R"(,"bytes":)", bytes_, "}\n")
                       : absl::StrCat("saved and verified ", FormatBytes(bytes_), " in ", Escaped(file), "\n"));
  }

  void ShowProgress(uint64_t bytes, uint64_t estimated_bytes) {
    if (Clock::now() - shown_at_ < std::chrono::seconds(isatty(STDERR_FILENO) != 0 ? 1 : 5)) return;
    shown_at_ = Clock::now();
    PrintNotice(
        absl::StrCat("copied ", FormatBytes(bytes), " of about ", FormatBytes(std::max(bytes, estimated_bytes))));
  }

  std::string directory_;
  uint64_t bytes_ = 0;
  Clock::time_point shown_at_ = Clock::now();
};

}  // namespace

std::unique_ptr<Verb> BackupVerb() { return std::make_unique<Backup>(); }

}  // namespace epochcast::cli
