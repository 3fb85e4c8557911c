#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/load/dialogue.h"
#include "bench/load/meter.h"
#include "bench/load/modes.h"
#include "epochcast/client.h"

namespace epochcast::load {
namespace {

constexpr uint64_t kPlaces = 100;

Message First(Client& client, const SubscribeOptions& where, Meter& meter) {
  const Clock::time_point started = Clock::now();
  Subscription subscription = client.Subscribe(where);
  const Message* message = subscription.Next(absl::Seconds(30));
  if (message == nullptr) {
    if (subscription.ended()) Must(subscription.status());
    Fail("no message came");
  }
  meter.Record(started);
  return *message;
}

}  // namespace

void Seek(const Options& options) {
  Client client({options.read_endpoints.back()}, {.tls = options.tls});
  Meter connecting;
  std::vector<Message> found = {First(client, {}, connecting)};

  // Within the first half, so that a small store too has a full response to send.
  const uint64_t step = std::max<uint64_t>(options.count / 2 / kPlaces, 1);
  Meter by_index;
  for (uint64_t offset = step; offset <= options.count / 2; offset += step) {
    const uint64_t index = found.front().index + offset;
    found.push_back(First(client, {.from = absl::StrCat(index)}, by_index));
    if (found.back().index < index) Fail("a subscription began before its index");
  }

  // Between those places, which are now cached.
  Meter by_time;
  for (size_t i = 1; i < found.size(); ++i) {
    const absl::Time since =
        found[i - 1].time + absl::Floor((found[i].time - found[i - 1].time) / 2, absl::Microseconds(1));
    const Message first = First(client, {.since = since}, by_time);
    if (first.time < since || first.index > found[i].index) Fail("a subscription did not begin at its time");
  }
  Finish(absl::StrCat(R"({"index":{)", by_index.Lap(), R"(},"since":{)", by_time.Lap(), "}}"));
}

}  // namespace epochcast::load
