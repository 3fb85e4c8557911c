#include "tests/process/harness/workload.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "tests/checkers/checkers.h"

namespace epochcast::process {
namespace {

using checkers::Published;
using checkers::PublisherLog;
using checkers::ReaderLog;

// Longer than any story leaves the cluster down.
constexpr Duration kOutage = 5min;
constexpr size_t kMostInFlight = 200;

// One message in sixteen is large enough for a blob file. Its padding follows from its name, so histories leave it out.
std::string Padded(const std::string& name) {
  const size_t hash = std::hash<std::string>()(name);
  return name + '|' + std::string(hash % 16 == 0 ? 5000 : hash % 100, static_cast<char>('a' + hash % 26));
}

std::string Unpadded(const std::string& payload) {
  const std::string name = payload.substr(0, payload.find('|'));
  return payload == Padded(name) ? name : payload;
}

bool WasSentAfter(const checkers::BroadcastHistory& history, const std::string& payload, checkers::Time time) {
  for (const PublisherLog& log : history.publishers) {
    for (auto message = log.messages.rbegin(); message != log.messages.rend() && message->sent > time; ++message) {
      if (message->payload == payload) return true;
    }
  }
  return false;
}

// Clients are cancelled only when a test is abandoned.
void Report(const std::string& client, const absl::Status& status) {
  EXPECT_TRUE(status.ok() || (absl::IsCancelled(status) && testing::Test::HasFailure())) << client << ": " << status;
}

}  // namespace

Workload::Actor::~Actor() {
  thread.request_stop();
  for (Client& client : clients) client.Close();
}

Workload::Workload(Cluster& cluster, WorkloadOptions options, Where where)
    : cluster_(cluster), options_(std::move(options)) {
  const Nodes nodes = options_.through.empty() ? cluster.nodes() : options_.through;
  std::vector<Nodes> each_alone;
  std::vector<Nodes> each_first;
  for (Node* node : nodes) {
    const Nodes order = each_first.emplace_back(Rotated(nodes, each_alone.size()));
    each_alone.push_back({node});
    Launch({order}, kOutage, [this, &log = AddPublisher("publisher-" + node->name())](Stop stop, Clients& clients) {
      Pipeline(stop, clients[0], log);
    });
    Launch({order}, kOutage,
           [this, &reader = AddReader({.name = "reader-" + node->name()})](Stop stop, Clients& clients) {
             Read(clients[0], reader, [&] { return !stop.stop_requested(); });
           });
  }
  Launch(each_alone, 300ms,
         [this, &log = AddPublisher("keyed")](Stop stop, Clients& clients) { PublishWithKeys(stop, clients, log); });

  Reader& questions = AddReader({.name = "replier", .topics = {"ask.*"}, .from = ReaderLog::From::kNow});
  Launch({each_first.back()}, kOutage, [&, this, &log = AddPublisher("replier")](Stop stop, Clients& clients) {
    const auto reply = [&](const Message& question) {
      Send(clients[0], log,
           {.payload = "re:" + Unpadded(question.payload),
            .topic = "reply",
            .after_reading = {{questions.index, questions.log.deliveries.size()}}});
    };
    Read(clients[0], questions, [&] { return !stop.stop_requested(); }, reply);
    Report(log.name, clients[0].Flush());
  });

  Launch(each_first, kOutage, [this, &reader = AddReader({.name = "wanderer"})](Stop stop, Clients& clients) {
    for (size_t turn = 0; !stop.stop_requested(); ++turn) {
      const auto leave_at = Now() + 300ms;
      Read(clients[turn % clients.size()], reader, [&] { return !stop.stop_requested() && Now() < leave_at; });
    }
  });
  AwaitProgress(where);
}

void Workload::AwaitProgress(Where where) {
  const auto asked = Now();
  const auto is_new = [&](const Published& message) { return message.acknowledged && message.sent > asked; };
  for (const PublisherLog& log : history_.publishers) {
    const auto published = [&] {
      const std::lock_guard guard(mutex_);
      return std::any_of(log.messages.rbegin(), log.messages.rend(), is_new);
    };
    Await(log.name + " gets an acknowledgement", published, where);
  }
  for (const Reader& reader : readers_) {
    const auto read = [&] {
      const std::lock_guard guard(mutex_);
      return !reader.log.deliveries.empty() && WasSentAfter(history_, reader.log.deliveries.back().payload, asked);
    };
    Await(reader.log.name + " gets a new message", read, where);
  }
}

void Workload::Finish(Where where) {
  for (Actor& actor : actors_) actor.thread.request_stop();
  Await(
      "all is acknowledged", [&] { return std::ranges::all_of(actors_, [](Actor& a) { return a.done.load(); }); },
      where);
  actors_.clear();

  Nodes running = cluster_.nodes();
  std::erase_if(running, [](Node* node) { return !node->process().running(); });
  const auto read_the_rest = [&](Reader& reader, const Node& node) {
    Client client = node.NewClient();
    Read(client, reader, {});
    if (testing::Test::HasFailure()) Abandon("the history is incomplete", where);
    reader.log.complete = true;
  };
  for (Reader& reader : readers_) read_the_rest(reader, *running[reader.index % running.size()]);
  for (const Node* node : running) read_the_rest(AddReader({.name = "all of " + node->name()}), *node);
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), "called from here");
  EXPECT_EQ(checkers::Check(history_), absl::OkStatus());
}

size_t Workload::acknowledged() const {
  const std::lock_guard lock(mutex_);
  size_t count = 0;
  for (const PublisherLog& log : history_.publishers) {
    count += std::ranges::count_if(log.messages, [](const Published& each) { return each.acknowledged.has_value(); });
  }
  return count;
}

void Workload::Launch(const std::vector<Nodes>& clients, Duration timeout, std::function<void(Stop, Clients&)> role) {
  Actor& actor = actors_.emplace_back();
  for (const Nodes& nodes : clients) actor.clients.push_back(cluster_.ClientOf(nodes, timeout));
  actor.thread = std::jthread([&actor, role = std::move(role)](Stop stop) {
    role(stop, actor.clients);
    actor.done = true;
  });
}

PublisherLog& Workload::AddPublisher(const std::string& name) {
  const std::lock_guard lock(mutex_);
  return history_.publishers.emplace_back(PublisherLog{.name = name});
}

Workload::Reader& Workload::AddReader(ReaderLog log) {
  const std::lock_guard lock(mutex_);
  log.opened = Now();
  const std::string from = log.from == ReaderLog::From::kNow ? "now" : "start";
  return readers_.emplace_back(Reader{readers_.size(), history_.readers.emplace_back(std::move(log)), from});
}

void Workload::Pipeline(Stop stop, Client& client, PublisherLog& log) {
  std::mt19937_64 random(options_.seed ^ std::hash<std::string>()(log.name));
  const auto has_room = [&] {
    const std::lock_guard lock(mutex_);
    return log.messages.size() < kMostInFlight || log.messages[log.messages.size() - kMostInFlight].acknowledged;
  };
  for (; !stop.stop_requested(); std::this_thread::sleep_for(options_.pause)) {
    for (uint64_t burst = 1 + random() % 6; burst > 0 && has_room(); --burst) {
      Send(client, log,
           {.payload = absl::StrCat(log.name, "/", log.messages.size()),
            .topic = random() % 4 == 0 ? "ask." + log.name : "tell"});
    }
  }
  Report(log.name, client.Flush());
}

// It is a caller that may restart: only the key and `after` tie its attempts together. A copy can be left in doubt on
// any node, and every other message is sent again although it was acknowledged.
void Workload::PublishWithKeys(Stop stop, Clients& clients, PublisherLog& log) {
  std::mt19937_64 random(options_.seed);
  BroadcastOptions options = {.topic = "ask.keyed"};
  for (; !stop.stop_requested(); std::this_thread::sleep_for(options_.pause)) {
    options.key = absl::StrCat(log.name, "/", log.messages.size());
    std::unique_lock lock(mutex_);
    Published& message = log.messages.emplace_back(Published{options.key, options.topic, Now()});
    lock.unlock();

    absl::StatusOr<Receipt> receipt;
    for (uint64_t wanted = 1 + random() % 2; wanted > 0;) {
      receipt = clients[random() % clients.size()].Broadcast(Padded(options.key), options);
      if (absl::IsUnavailable(receipt.status())) continue;
      if (!receipt.ok()) return Report(log.name, receipt.status());
      --wanted;
      const std::lock_guard guard(mutex_);
      if (!message.acknowledged) message.acknowledged = Now();
    }
    options.after = {receipt->Text()};
  }
}

void Workload::Send(Client& client, PublisherLog& log, Published message) {
  message.sent = Now();
  std::unique_lock lock(mutex_);
  log.messages.push_back(message);
  const auto done = [this, &log, index = log.messages.size() - 1](const absl::StatusOr<Receipt>& receipt) {
    const std::lock_guard guard(mutex_);
    if (receipt.ok()) log.messages[index].acknowledged = Now();
  };
  lock.unlock();
  Report(log.name, client.BroadcastAsync(Padded(message.payload), {.topic = message.topic}, done));
}

// Without `go_on`, it reads up to everything acknowledged.
void Workload::Read(Client& client, Reader& reader, const std::function<bool()>& go_on,
                    const std::function<void(const Message&)>& then) {
  ReaderLog& log = reader.log;
  const auto asked = Now();
  Subscription subscription = client.Subscribe({.from = reader.cursor, .topics = log.topics, .follow = !!go_on});
  // From "now", this returns with the starting point fixed. What is sent later is owed, the very first message too.
  if (!log.started && !subscription.Cursor().empty()) log.started = Now();
  for (bool caught_up = false; !subscription.ended() && (!go_on || go_on());) {
    const Message* message = subscription.Next(absl::Milliseconds(50));
    std::unique_lock lock(mutex_);
    if (message != nullptr) log.deliveries.push_back({Unpadded(message->payload), message->topic});
    if (message != nullptr && !log.started) log.started = Now();
    if (subscription.caught_up() && !std::exchange(caught_up, true)) {
      log.caught_up.push_back({asked, log.deliveries.size()});
    }
    lock.unlock();
    if (message != nullptr && then) then(*message);
  }
  if (subscription.ended()) Report(log.name, subscription.status());
  if (const std::string cursor = subscription.Cursor(); !cursor.empty()) reader.cursor = cursor;
}

}  // namespace epochcast::process
