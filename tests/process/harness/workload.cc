#include "tests/process/harness/workload.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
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
constexpr char kFencedElection[] = "fenced";
constexpr char kCursorName[] = "named";
constexpr int kMessagesPerTerm = 5;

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
  if (options_.tests_order) LaunchClientsOfTheOrder(each_first);
  AwaitProgress(where);
}

void Workload::LaunchClientsOfTheOrder(const std::vector<Nodes>& each_first) {
  for (const Nodes& nodes : {each_first.front(), each_first.back()}) {
    const std::string& name = nodes.front()->name();
    Launch({nodes}, kOutage, [this, &log = AddPublisher("placer-" + name)](Stop stop, Clients& clients) {
      while (!stop.stop_requested() && Place(clients[0], log, {.topic = "tell", .ordered = true}))
        std::this_thread::sleep_for(options_.pause);
    });
    Launch({nodes}, kOutage, [this, &log = AddPublisher("holder-" + name)](Stop stop, Clients& clients) {
      while (!stop.stop_requested() && !testing::Test::HasFailure()) HoldATerm(stop, clients[0], log);
    });
  }
  Launch({each_first.back()}, kOutage, [this, &reader = AddReader({.name = "causal"})](Stop stop, Clients& clients) {
    reader.order = Order::kCausal;
    Read(clients[0], reader, [&] { return !stop.stop_requested(); });
  });
  Launch(each_first, kOutage, [this, &reader = AddReader({.name = "switcher"})](Stop stop, Clients& clients) {
    for (size_t turn = 0; !stop.stop_requested(); ++turn) {
      const auto leave_at = Now() + 500ms;
      reader.order = turn % 2 == 0 ? Order::kCausal : Order::kTotal;
      Read(clients[turn % clients.size()], reader, [&] { return !stop.stop_requested() && Now() < leave_at; });
    }
  });
  Launch(each_first, kOutage, [this, &reader = AddReader({.name = kCursorName})](Stop stop, Clients& clients) {
    for (size_t turn = 0; !stop.stop_requested() && !testing::Test::HasFailure(); ++turn) {
      ReadUnderName(stop, clients[turn % clients.size()], clients[(turn + 2) % clients.size()], reader);
    }
  });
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

  Nodes running = cluster_.members();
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
  RoundLoadsDownToMessages(readers_.back().log);
  EXPECT_EQ(checkers::Check(history_), absl::OkStatus());
  if (!options_.tests_order) return;
  for (const auto& [kind, count] : CountOrderRecords()) EXPECT_GT(count, 0U) << "the history has no " << kind;
}

// A cursor may also cover indexes that are not of messages, and a reader knows its saves only by its messages.
void Workload::RoundLoadsDownToMessages(const ReaderLog& all) {
  for (checkers::CursorUse& load : history_.loads) {
    const auto later = std::ranges::upper_bound(all.deliveries, load.index, {}, &checkers::Delivery::index);
    load.index = later == all.deliveries.begin() ? 0 : std::prev(later)->index;
  }
}

std::map<std::string, size_t> Workload::CountOrderRecords() const {
  const std::lock_guard lock(mutex_);
  size_t ordered = 0;
  size_t causal = 0;
  for (const ReaderLog& log : history_.readers) {
    for (const checkers::Delivery& delivery : log.deliveries) ++(delivery.index == 0 ? causal : ordered);
  }
  const auto messages = [&](const auto& counts) {
    size_t count = 0;
    for (const PublisherLog& log : history_.publishers) count += std::ranges::count_if(log.messages, counts);
    return count;
  };
  return {{"ordered deliveries", ordered},
          {"causal deliveries", causal},
          {"places", messages([](const Published& each) { return each.index != 0 && each.token == 0; })},
          {"fenced messages", messages([](const Published& each) { return each.acknowledged && each.token != 0; })},
          {"messages fenced out", messages([](const Published& each) { return each.refused; })},
          {"raises", history_.raises.size()},
          {"saves", history_.saves.size()},
          {"loads", history_.loads.size()}};
}

std::string Workload::OrderSummary() const {
  return absl::StrJoin(CountOrderRecords(), ", ", absl::PairFormatter(": "));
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

bool Workload::Place(Client& client, PublisherLog& log, const BroadcastOptions& options, uint64_t token) {
  std::unique_lock lock(mutex_);
  Published& message = log.messages.emplace_back(Published{.payload = absl::StrCat(log.name, "/", log.messages.size()),
                                                           .topic = options.topic,
                                                           .sent = Now(),
                                                           .election = token == 0 ? "" : kFencedElection,
                                                           .token = token});
  lock.unlock();
  const absl::StatusOr<Receipt> receipt = client.Broadcast(Padded(message.payload), options);
  lock.lock();
  message.refused = token != 0 && absl::IsAborted(receipt.status());
  if (!message.refused) Report(log.name, receipt.status());
  if (!receipt.ok()) return false;
  message.acknowledged = message.placed = Now();
  message.index = receipt->index;
  EXPECT_TRUE(!options.ordered || receipt->index != 0) << message.payload << " was not told its place";
  return true;
}

// It resigns after a few messages, and like a holder that has not noticed its loss, goes on until it is fenced out.
void Workload::HoldATerm(Stop stop, Client& client, PublisherLog& log) {
  Campaign campaign = client.Campaign(kFencedElection, {.value = log.name});
  absl::StatusOr<Lease> lease = absl::DeadlineExceededError("not elected");
  while (absl::IsDeadlineExceeded(lease.status())) {
    if (stop.stop_requested()) return;
    lease = campaign.WaitUntilElected(absl::Milliseconds(50));
  }
  if (!lease.ok()) return Report(log.name, lease.status());
  const absl::StatusOr<std::string> fence = lease->Fence();
  if (absl::IsAborted(fence.status())) return;
  if (!fence.ok()) return Report(log.name, fence.status());

  const auto fences = client.ListFences();
  if (!fences.ok()) return Report(log.name, fences.status());
  for (const FenceStatus& raised : *fences) {
    const std::lock_guard lock(mutex_);
    history_.raises.push_back({raised.election, raised.token, raised.index});
  }
  for (int sent = 0; !stop.stop_requested(); ++sent, std::this_thread::sleep_for(options_.pause)) {
    if (sent == kMessagesPerTerm) campaign.Resign();
    if (!Place(client, log, {.topic = "tell", .ordered = sent % 2 == 0, .fence = *fence}, lease->token())) return;
  }
}

// Only the name tells it where to go on. It saves all that it has read, so its turns together have no gap or repeat.
void Workload::ReadUnderName(Stop stop, Client& client, Client& lister, Reader& reader) {
  const auto opened = Now();
  Subscription subscription = client.Subscribe({.name = kCursorName});
  std::optional<checkers::CursorUse> save;
  while (!stop.stop_requested() && !subscription.ended() && (!save || Now() < save->began + 300ms)) {
    const Message* message = subscription.Next(absl::Milliseconds(50));
    if (message == nullptr) continue;
    const std::lock_guard lock(mutex_);
    if (!save) {
      history_.loads.push_back({kCursorName, message->index - 1, opened, Now()});
      save = {.name = kCursorName, .began = Now()};
    }
    reader.log.deliveries.push_back({Unpadded(message->payload), message->topic, message->index});
    reader.cursor = message->Cursor();
    save->index = message->index;
    message->Done();
  }
  if (subscription.ended()) Report(reader.log.name, subscription.status());
  if (!save) return;
  const absl::Status saved = subscription.Save();
  Report(reader.log.name, saved);
  if (saved.ok()) save->returned = Now();

  const auto asked = Now();
  const auto listed = lister.ListCursors();
  const std::lock_guard lock(mutex_);
  history_.saves.push_back(*save);
  if (!listed.ok()) return Report(reader.log.name, listed.status());
  history_.loads.push_back({kCursorName, listed->empty() ? 0 : listed->front().index, asked, Now()});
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
  Subscription subscription =
      client.Subscribe({.from = reader.cursor, .topics = log.topics, .follow = !!go_on, .order = reader.order});
  // From "now", this returns with the starting point fixed. What is sent later is owed, the very first message too.
  if (!log.started && !subscription.Cursor().empty()) log.started = Now();
  for (bool caught_up = false; !subscription.ended() && (!go_on || go_on());) {
    const Message* message = subscription.Next(absl::Milliseconds(50));
    std::unique_lock lock(mutex_);
    if (message != nullptr) log.deliveries.push_back({Unpadded(message->payload), message->topic, message->index});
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
