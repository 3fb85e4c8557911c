// The simulator's command line.
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <ctime>
#include <iostream>
#include <random>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "core/coverage.h"
#include "tests/sim/simulation.h"

namespace epochcast::sim {
namespace {

struct Flags {
  std::string program;
  uint64_t first = 1;
  uint64_t count = 1;
  double seconds = 0;
  bool keep_going = false;
  bool coverage = false;
  SeedOptions options;
};

// Every so many seeds run twice, to show that they replay.
constexpr uint64_t kReplayEvery = 50;

// Ready before each seed runs, since a broken invariant aborts.
std::string replay_line;

void PrintReplayAndDie(int signal) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, replay_line.data(), replay_line.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

Outcome Run(const Flags& flags, uint64_t seed) {
  replay_line = absl::StrCat("  replay: ", flags.program, " --seed ", seed,
                             flags.options.nodes ? absl::StrCat(" --nodes ", *flags.options.nodes) : "",
                             flags.options.changes ? " --changes" : "", flags.options.disasters ? " --disasters" : "",
                             " --trace\n");
  Outcome outcome = RunSeed(seed, flags.options);
  if (seed % kReplayEvery == 0 &&
      RunSeed(seed, {flags.options.nodes, flags.options.changes, flags.options.disasters}).fingerprint !=
          outcome.fingerprint) {
    outcome.failure = "a second run went differently";
  }
  if (!outcome.failure.empty()) std::cerr << "seed " << seed << ": " << outcome.failure << '\n' << replay_line;
  return outcome;
}

bool ReportCoverage() {
  bool complete = true;
  for (size_t path = 0; path < std::size(core::kRarePathNames); ++path) {
    const auto count = core::rare_path_counts[path];
    std::cout << core::kRarePathNames[path] << ": " << (count == 0 ? "NEVER REACHED" : std::to_string(count)) << '\n';
    complete &= count != 0;
  }
  return complete;
}

bool RunAll(const Flags& flags) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(flags.seconds);
  uint64_t ran = 0;
  uint64_t failed = 0;
  Duration simulated{};
  while (flags.seconds > 0 ? std::chrono::steady_clock::now() < deadline : ran < flags.count) {
    const Outcome outcome = Run(flags, flags.first + ran++);
    simulated += outcome.simulated;
    if (!outcome.failure.empty()) ++failed;
    if (failed > 0 && !flags.keep_going) return false;
  }
  const double cpu_seconds = static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
  std::cout << ran << " seeds from " << flags.first << ", " << failed << " failed; " << simulated / 1s
            << " simulated seconds; " << static_cast<int>(static_cast<double>(ran) / cpu_seconds)
            << " seeds per CPU second\n";
  return (!flags.coverage || ReportCoverage()) && failed == 0;
}

}  // namespace
}  // namespace epochcast::sim

int main(int argc, char** argv) {
  using epochcast::sim::Detail;
  epochcast::sim::Flags flags{.program = argv[0]};
  CLI::App app("Runs epochcast's cores and client logic under seeded faults, and checks every guarantee.");
  const CLI::Option* seed = app.add_option("--seed", flags.first, "The first seed: 1, or a new one with --seconds");
  CLI::Option* count = app.add_option("--count", flags.count, "How many seeds to run");
  app.add_option("--seconds", flags.seconds, "Run seeds for this long")->excludes(count)->check(CLI::PositiveNumber);
  app.add_option("--nodes", flags.options.nodes, "Fix the cluster's size")->check(CLI::Range(1, 9));
  app.add_flag_callback(
      "--trace", [&] { flags.options.detail = Detail::kStory; }, "Print faults, logs and what clients see");
  app.add_flag_callback(
      "--messages", [&] { flags.options.detail = Detail::kMessages; }, "Trace messages and writes too");
  app.add_flag("--changes", flags.options.changes, "Change the members in every seed, and not just in some");
  app.add_flag("--disasters", flags.options.disasters, "Give every seed disasters, and not just some");
  app.add_flag("--keep-going", flags.keep_going, "Go on after a failed seed");
  app.add_flag("--coverage", flags.coverage, "Count the rare paths, and fail if one was never reached");
  CLI11_PARSE(app, argc, argv);
  if (flags.seconds > 0 && seed->empty()) flags.first = uint64_t{std::random_device()()} << 20;

  for (const int signal : {SIGABRT, SIGSEGV, SIGFPE}) std::signal(signal, epochcast::sim::PrintReplayAndDie);
  return epochcast::sim::RunAll(flags) ? 0 : 1;
}
