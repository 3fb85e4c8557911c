// epochcast through its C++ library.
#include <optional>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "bench/load/dialogue.h"
#include "bench/load/modes.h"
#include "bench/load/systems.h"
#include "epochcast/client.h"

namespace epochcast::load {
namespace {

class Library final : public Publisher {
 public:
  // The generator bounds what is in flight, so the library's window must never hold it up.
  Library(const Options& options, const std::string& endpoint, OnAck on_ack)
      : client_(options.roaming ? options.endpoints : std::vector{endpoint},
                {.tls = options.tls, .window_messages = size_t{1} << 20, .window_bytes = size_t{1} << 30}),
        on_ack_(std::move(on_ack)),
        key_prefix_(options.keys ? absl::StrCat(std::random_device()(), "-") : ""),
        topics_(options.topics) {
    if (options.fenced) RaiseFence();
  }

  void Publish(const Outgoing& message) override {
    if (!key_prefix_.empty()) broadcast_.key = absl::StrCat(key_prefix_, message.number);
    if (topics_) broadcast_.topic = absl::StrCat("bench.", message.number);
    Must(client_.BroadcastAsync(message.payload, broadcast_, [this, sent = message.sent](const auto& receipt) {
      Must(receipt.status());
      on_ack_(sent);
    }));
  }

 private:
  void RaiseFence() {
    const absl::StatusOr<Lease> lease =
        campaign_.emplace(client_.Campaign("bench", {.ttl = absl::Seconds(10)})).WaitUntilElected(absl::Seconds(30));
    Must(lease.status());
    const absl::StatusOr<std::string> fence = lease->Fence();
    Must(fence.status());
    broadcast_.fence = *fence;
  }

  Client client_;
  std::optional<Campaign> campaign_;
  const OnAck on_ack_;
  const std::string key_prefix_;
  const bool topics_;
  BroadcastOptions broadcast_{.topic = "bench"};
};

void Drain(Subscription& subscription, const OnMessage& on_message) {
  for (const Message& message : subscription) {
    on_message(message.payload);
    message.Done();
  }
  Must(subscription.status());
}

Subscription Open(Client& client, const Options& options, const std::string& from) {
  Subscription subscription = client.Subscribe({.from = from,
                                                .timeout = absl::Seconds(10),
                                                .order = options.causal ? Order::kCausal : Order::kTotal,
                                                .name = options.name});
  if (subscription.ended()) Must(subscription.status());
  return subscription;
}

Client Reader(const Options& options, const std::string& endpoint) {
  return Client(options.roaming ? options.read_endpoints : std::vector{endpoint}, {.tls = options.tls});
}

}  // namespace

std::unique_ptr<Publisher> LibraryPublisher(const Options& options, const std::string& endpoint, OnAck on_ack) {
  return std::make_unique<Library>(options, endpoint, std::move(on_ack));
}

void LibrarySubscribe(const Options& options, const std::string& endpoint, From from, OnMessage on_message) {
  Client client = Reader(options, endpoint);
  Subscription subscription = Open(client, options, from == From::kNow ? "now" : "start");
  std::thread([client = std::move(client), subscription = std::move(subscription),
               on_message = std::move(on_message)]() mutable {
    Drain(subscription, on_message);
  }).detach();
}

std::string CursorNow(const Options& options) {
  Client client = Reader(options, options.read_endpoints.back());
  return Open(client, options, "now").Cursor();
}

void ReadToEnd(const Options& options, const std::string& from, const OnMessage& on_message) {
  Client client = Reader(options, options.read_endpoints.back());
  Subscription subscription = client.Subscribe({.from = from, .follow = false});
  Drain(subscription, on_message);
}

void AwaitSaved(const Options& options) {
  Client client = Reader(options, options.read_endpoints.back());
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(10);
  while (Clock::now() < deadline) {
    const auto cursors = client.ListCursors();
    Must(cursors.status());
    if (cursors->size() == 1 && cursors->front().lag == 0) return;
    std::this_thread::sleep_for(kRetryPause);
  }
  Fail("the named cursor was not saved");
}

void Stall(const Options& options) {
  std::vector<Client> clients;
  std::vector<Subscription> subscriptions;
  for (size_t i = 0; i < options.subscribers; ++i) {
    clients.push_back(Reader(options, options.read_endpoints[i % options.read_endpoints.size()]));
    subscriptions.push_back(Open(clients.back(), options, "now"));
  }
  Say("{}");
  AwaitPrompt();
  Finish("{}");
}

}  // namespace epochcast::load
