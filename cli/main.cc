#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "absl/synchronization/mutex.h"
#include "cli/client_verbs.h"
#include "cli/command_line.h"
#include "cli/node_verbs.h"
#include "cli/output.h"
#include "client/openssl_lifetime.h"

namespace epochcast::cli {
namespace {

// In the order of the help.
Verbs AllVerbs() {
  Verbs verbs;
  verbs.push_back(DevVerb());
  verbs.push_back(ServeVerb());
  verbs.push_back(BroadcastVerb());
  verbs.push_back(SubscribeVerb());
  verbs.push_back(EpochsVerb());
  verbs.push_back(ElectionsVerb());
  verbs.push_back(CampaignVerb());
  verbs.push_back(StatusVerb());
  verbs.push_back(MembersVerb());
  verbs.push_back(ClientsVerb());
  verbs.push_back(CursorsVerb());
  verbs.push_back(FencesVerb());
  verbs.push_back(BenchVerb());
  verbs.push_back(TrimVerb());
  verbs.push_back(BackupVerb());
  verbs.push_back(RestoreVerb());
  return verbs;
}

// A standard descriptor that was closed would go to the next socket or file, and our output with it.
void ReserveStandardDescriptors() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    // One that closes on exec was not inherited: gRPC leaks an eventfd into a free descriptor 0 while it loads.
    if (fcntl(fd, F_GETFD) == 0) continue;
    close(fd);
    // Opened the wrong way, so that using it still fails.
    open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

}  // namespace
}  // namespace epochcast::cli

int main(int argc, char** argv) {
  namespace cli = epochcast::cli;
  cli::ReserveStandardDescriptors();
  epochcast::KeepOpenSslThroughExit();
  std::signal(SIGPIPE, SIG_IGN);
  // Debian's Abseil tracks the order of all of gRPC's locks, as a debug build would.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const cli::Exit exit = cli::RunCommandLine(cli::AllVerbs(), {argv + 1, argv + argc});
  if (!exit.error.empty()) cli::PrintNotice(exit.error);
  return exit.code;
}
