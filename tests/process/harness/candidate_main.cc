// Usage: candidate LEDGER ELECTION VALUE ENDPOINT...
// Campaigns through the client library, and keeps a Ledger of when it takes itself to be the holder. SIGTERM resigns.

#include <csignal>
#include <ctime>
#include <iostream>
#include <thread>

#include "epochcast/client.h"
#include "tests/process/harness/await.h"
#include "tests/process/harness/ledger.h"
#include "tests/process/harness/shared_file.h"

namespace epochcast::process {
namespace {

std::atomic<bool> stopping = false;

void Hold(const Lease& lease, Ledger& ledger) {
  Ledger::Term& term = ledger.terms.at(ledger.term_count);
  term.token = lease.token();
  term.until = term.from = Now();
  if (!lease.Valid()) return;
  ++ledger.term_count;
  std::cout << "elected with " << lease.token() << '\n' << std::flush;
  for (auto now = Now(); lease.Valid() && !stopping; now = Now()) {
    term.until = now;
    ledger.wall_clock_seconds = std::time(nullptr);
    std::this_thread::sleep_for(2ms);
  }
}

int Stand(Ledger& ledger, const std::string& election, const std::string& value, std::vector<std::string> endpoints) {
  const auto on_lost = [&](const Lease& lease) {
    std::cout << "lost " << lease.token() << '\n' << std::flush;
    for (uint32_t i = 0; i < ledger.term_count; ++i) {
      if (ledger.terms[i].token == lease.token()) ledger.terms[i].told_of_loss = true;
    }
  };
  Client client(std::move(endpoints));
  Campaign campaign = client.Campaign(election, {.value = value, .on_lost = on_lost});
  ledger.campaigns = true;
  while (!stopping) {
    const absl::StatusOr<Lease> lease = campaign.WaitUntilElected(absl::Milliseconds(100));
    if (lease.ok()) {
      Hold(*lease, ledger);
    } else if (!absl::IsDeadlineExceeded(lease.status())) {
      std::cout << lease.status() << '\n';
      return 1;
    }
  }
  return 0;
}

}  // namespace
}  // namespace epochcast::process

int main(int argc, char** argv) {
  namespace process = epochcast::process;
  if (argc < 5) return 2;
  std::signal(SIGTERM, [](int) { process::stopping = true; });
  return process::Stand(*process::MapShared<process::Ledger>(argv[1]), argv[2], argv[3], {argv + 4, argv + argc});
}
