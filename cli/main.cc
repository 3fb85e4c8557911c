#include <csignal>
#include <cstdio>

#include "cli/command_line.h"

namespace epochcast::cli {
namespace {

// In the order of the help.
Verbs AllVerbs() {
  Verbs verbs;
  return verbs;
}

}  // namespace
}  // namespace epochcast::cli

int main(int argc, char** argv) {
  namespace cli = epochcast::cli;
  std::signal(SIGPIPE, SIG_IGN);
  const cli::Exit exit = cli::RunCommandLine(cli::AllVerbs(), {argv + 1, argv + argc});
  if (!exit.error.empty()) std::fprintf(stderr, "epochcast: %s\n", exit.error.c_str());
  return exit.code;
}
