#include <atomic>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/load/dialogue.h"
#include "bench/load/meter.h"
#include "bench/load/modes.h"
#include "epochcast/client.h"

namespace epochcast::load {
namespace {

Campaign Stand(Client& client, const Options& options, uint64_t number, CampaignOptions candidate = {}) {
  if (options.ttl > absl::ZeroDuration()) candidate.ttl = options.ttl;
  return client.Campaign(absl::StrCat(options.prefix, number), std::move(candidate));
}

}  // namespace

void Hold(const Options& options) {
  Client client(options.endpoints, {.tls = options.tls});
  std::atomic<uint64_t> lost = 0;
  std::vector<Campaign> campaigns;
  campaigns.reserve(options.count);
  for (uint64_t i = 0; i < options.count; ++i) {
    campaigns.push_back(Stand(client, options, i, {.on_lost = [&lost](const Lease& /*lease*/) { ++lost; }}));
  }
  for (Campaign& campaign : campaigns) Must(campaign.WaitUntilElected().status());
  Say("{}");
  AwaitPrompt();
  Finish(absl::StrCat(R"({"leases_lost":)", lost.load(), "}"));
}

void UseNames(const Options& options) {
  Client client(options.endpoints, {.tls = options.tls});
  Meter meter;
  std::atomic<uint64_t> next = 0;
  std::vector<std::thread> workers(options.in_flight);
  for (std::thread& worker : workers) {
    worker = std::thread([&] {
      for (uint64_t i = next++; i < options.count; i = next++) {
        const Clock::time_point started = Clock::now();
        Must(Stand(client, options, i).WaitUntilElected(absl::Seconds(30)).status());
        meter.Record(started);
      }
    });
  }
  for (std::thread& worker : workers) worker.join();
  Finish(absl::StrCat("{", meter.Lap(), "}"));
}

}  // namespace epochcast::load
