#include <unistd.h>

#include <chrono>

#include "absl/strings/str_cat.h"
#include "cli/client_verb.h"
#include "cli/node_verbs.h"
#include "cli/output.h"
#include "cli/stop_signals.h"
#include "cli/text.h"
#include "persistence/backup_files.h"
#include "persistence/stopped_store.h"
#include "service/random_id.h"
#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

namespace epochcast::cli {
namespace {

class Backup final : public ClientVerb {
  using Clock = std::chrono::steady_clock;

  Help help() const override {
    return {"backup", "Copy a node's store to a directory here", R"help(
The copy holds every message acknowledged before the call, and is verified as it arrives. It appears as
DIR/epochcast.backup only once it is whole. With TLS, the node must list your certificate under --admin.

With --data-dir it needs no cluster. It copies all that a stopped node holds, and changes nothing in that directory.

Examples:
  epochcast backup "backups/$(date +%F)" --endpoints n1:7401,n2:7401,n3:7401
  epochcast backup backups/survivor --data-dir /var/lib/epochcast
)help"};
  }

  void DeclareOwn(Flags& flags) override {
    flags.Add("DIR", "DIR", directory_, "A new or empty directory").Required();
    // Not from the environment, which a running node's container shares with the CLI.
    flags.Add("--data-dir", "DIR", data_dir_, "Copy from this directory of a stopped node, and ask no running one");
    flags.AddSwitch("--force", force_, "With --data-dir: also take a learner's store, or one that has lost writes");
  }

  std::optional<Exit> Prepare() override {
    if (directory_.empty()) return UsageError("DIR is empty");
    if (data_dir_ && data_dir_->empty()) return UsageError("--data-dir is empty");
    if (data_dir_ && endpoints_typed()) return UsageError("give --data-dir or --endpoints, not both");
    if (!data_dir_ && force_) return UsageError("--force needs --data-dir");
    BlockStopSignals();
    if (data_dir_) return FromStoppedNode();
    return std::nullopt;
  }

  Exit RunWith(Client& client) override {
    const auto saver = persistence::BackupSaver::Create(directory_);
    if (!saver.ok()) return saver.status();
    const StopSignals signals(absl::Seconds(5), [&] { client.Close(); });
    const absl::Status status = client.Backup([&](std::string_view chunk, uint64_t estimated_bytes) {
      ShowProgress(bytes_ += chunk.size(), estimated_bytes);
      return (*saver)->Append(chunk);
    });
    if (!absl::IsUnavailable(status) || signals.received()) return Finish(status, **saver, signals);
    return absl::UnavailableError(absl::StrCat(status.message(),
                                               ". With no cluster, stop a node and back up its directory: "
                                               "epochcast backup DIR --data-dir DATA_DIR"));
  }

  Exit FromStoppedNode() {
    // The store reports damage through the log.
    spdlog::set_default_logger(spdlog::stderr_logger_mt("backup"));
    spdlog::set_pattern("epochcast: %v");
    const auto saver = persistence::BackupSaver::Create(directory_);
    if (!saver.ok()) return saver.status();
    const StopSignals signals(absl::Seconds(5), [] {});
    const auto store = persistence::StoppedStore::Open({*data_dir_, (*saver)->scratch(), force_});
    if (!store.ok()) return store.status();
    for (const std::string& warning : store->warnings()) PrintNotice(warning);

    persistence::BackupEncoder encoder(store->records(), service::RandomId());
    const uint64_t estimated_bytes = store->records().approximate_bytes();
    absl::Status status;
    for (std::string chunk = encoder.NextChunk(); status.ok() && !chunk.empty(); chunk = encoder.NextChunk()) {
      ShowProgress(bytes_ += chunk.size(), estimated_bytes);
      status = signals.received() ? absl::CancelledError() : (*saver)->Append(chunk);
    }
    return Finish(status, **saver, signals);
  }

  Exit Finish(absl::Status status, persistence::BackupSaver& saver, const StopSignals& signals) const {
    if (status.ok()) status = saver.Finish();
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
  std::optional<std::string> data_dir_;
  bool force_ = false;
  uint64_t bytes_ = 0;
  Clock::time_point shown_at_ = Clock::now();
};

}  // namespace

std::unique_ptr<Verb> BackupVerb() { return std::make_unique<Backup>(); }

}  // namespace epochcast::cli
