// Carries out the commands of table.txt with the C++ library: behaviour_runner TIMEOUT ENDPOINT...

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <iostream>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "epochcast/client.h"

namespace epochcast {
namespace {

struct Command {
  explicit Command(const std::string& line) {
    const std::vector<std::string> all = absl::StrSplit(line, ' ');
    for (const std::string& word : all) {
      if (const size_t equals = word.find('='); equals != std::string::npos) {
        options[word.substr(0, equals)] = word.substr(equals + 1);
      } else {
        words.push_back(word);
      }
    }
  }

  std::string Word(size_t index, const char* absent = "") const { return index < words.size() ? words[index] : absent; }
  std::string Option(const std::string& name, const char* absent = "") const {
    return options.contains(name) ? options.at(name) : absent;
  }
  std::vector<std::string> List(const std::string& name) const {
    return absl::StrSplit(Option(name), ',', absl::SkipEmpty());
  }
  BroadcastOptions ForBroadcast() const {
    return {.topic = Option("topic"),
            .key = Option("key"),
            .after = List("after"),
            .ordered = options.contains("ordered"),
            .fence = Option("fence"),
            .headers = ForHeaders()};
  }
  Headers ForHeaders() const {
    Headers headers;
    for (const std::string& header : List("headers")) {
      const std::pair<std::string, std::string> parts = absl::StrSplit(header, ':');
      headers.insert(parts);
    }
    return headers;
  }
  SubscribeOptions ForSubscribe() const {
    SubscribeOptions subscribe{.from = Option("from", "start"),
                               .topics = List("topics"),
                               .follow = Option("follow") != "no",
                               .order = Option("order") == "causal" ? Order::kCausal : Order::kTotal,
                               .name = Option("name"),
                               .fence = Option("fence")};
    if (options.contains("since")) subscribe.since = absl::Now() - absl::Seconds(std::stod(Option("since")));
    return subscribe;
  }
  CampaignOptions ForCampaign() const {
    CampaignOptions campaign{.value = Option("value")};
    if (options.contains("ttl")) campaign.ttl = absl::Seconds(std::stod(Option("ttl")));
    return campaign;
  }

  std::vector<std::string> words;
  std::map<std::string, std::string> options;
};

using Answer = absl::StatusOr<std::string>;

Answer Plain(const absl::Status& status) { return status.ok() ? Answer("") : status; }
Answer Describe(const Epoch& epoch) { return absl::StrCat(epoch.ts, " ", epoch.holder); }

class Runner {
 public:
  Runner(std::vector<std::string> endpoints, absl::Duration timeout)
      : client_(std::move(endpoints), {.timeout = timeout}) {}

  Answer Run(const Command& command) {
    const std::string name = command.Word(0);
    if (name == "broadcast") return Broadcast(command);
    if (name == "submit") return Submit(command);
    if (name == "flush") return Plain(client_.Flush());
    if (name == "read") return Read(std::stod(command.Word(1, "inf")));
    if (name == "cursor") return absl::StrCat(last_message_.Cursor(), " ", subscription_->Cursor());
    if (name == "epoch") return GetEpoch(command.Word(1));
    if (name == "leader") return NextLeader();
    if (name == "elected") return WaitUntilElected(absl::Seconds(std::stod(command.Word(1, "inf"))));
    if (name == "tokens") return SumOfTokens();
    if (name == "lasts") absl::SleepFor(absl::Seconds(std::stod(command.Word(1))));
    if (name == "valid" || name == "lasts") return lease_->Valid() ? "yes" : "no";
    if (name == "lost") return WaitForLoss();
    if (name == "status") return NodeName();
    if (name == "message") return DescribeNextMessage();
    if (name == "save") return Plain(subscription_->Save());
    if (name == "idle") return IdleUntilSaved(command.Word(1));
    if (name == "cursors") return ListCursors();
    if (name == "setcursor") return Plain(client_.SetCursor(command.Word(1), command.Word(2)));
    if (name == "deletecursor") return Delete(&Client::DeleteCursor, command.Word(1));
    if (name == "fence") return lease_->Fence();
    if (name == "fences") return ListFences();
    if (name == "unfence") return Delete(&Client::DeleteFence, command.Word(1));
    if (name == "trim") return Trim(command.Word(1));

    if (name == "subscribe") {
      subscription_ = client_.Subscribe(command.ForSubscribe());
    } else if (name == "done") {
      for (size_t i = 1; i < command.words.size(); ++i) named_messages_.at(command.words[i]).Done();
    } else if (name == "watch") {
      watch_ = client_.WatchEpochs({.election = command.Word(1)});
    } else if (name == "campaign") {
      StartCampaign(command);
    } else if (name == "campaigns") {
      StartCampaigns(command);
    } else if (name == "resign") {
      campaign_->Resign();
    } else if (name == "close") {
      client_.Close();
    } else {
      return absl::UnimplementedError(name);
    }
    return "";
  }

 private:
  Answer Broadcast(const Command& command) {
    std::string payload;
    for (int left = std::stoi(command.Option("repeat", "1")); left > 0; --left) payload += command.words.at(1);
    const absl::StatusOr<Receipt> receipt = client_.Broadcast(payload, command.ForBroadcast());
    if (!receipt.ok()) return receipt.status();
    return absl::StrCat(receipt->duplicate ? "duplicate " : "new ", receipt->Text(),
                        receipt->index == 0 ? "" : absl::StrCat(" ", receipt->index));
  }

  Answer Submit(const Command& command) {
    const BroadcastOptions options = command.ForBroadcast();
    absl::Status status;
    for (int number = std::stoi(command.Word(1)), last = std::stoi(command.Word(2)); number <= last; ++number) {
      status.Update(client_.BroadcastAsync(absl::StrCat("m", number), options));
    }
    return Plain(status);
  }

  Answer Read(double count) {
    std::string payloads;
    for (int read = 0; read < count; ++read) {
      const Message* message = subscription_->Next();
      if (message == nullptr) return subscription_->status().ok() ? Answer(payloads) : subscription_->status();
      last_message_ = *message;
      if (message->saver) named_messages_[message->payload] = *message;
      absl::StrAppend(&payloads, message->payload, " ");
    }
    return payloads;
  }

  Answer DescribeNextMessage() {
    Answer text = Read(1);
    if (!text.ok()) return text;
    absl::StrAppend(&*text, last_message_.index);
    for (const auto& [name, value] : last_message_.headers) absl::StrAppend(&*text, " ", name, ":", value);
    return text;
  }

  Answer IdleUntilSaved(const std::string& name) {
    while (ListCursors() != Answer(name + " 0 ")) {
      if (subscription_->Next(absl::Milliseconds(50)) || subscription_->ended()) return absl::InternalError("not idle");
    }
    return "";
  }

  Answer ListCursors() {
    const absl::StatusOr<std::vector<NamedCursor>> cursors = client_.ListCursors();
    if (!cursors.ok()) return cursors.status();
    std::string text;
    for (const NamedCursor& named : *cursors) absl::StrAppend(&text, named.name, " ", named.lag, " ");
    return text;
  }

  Answer Delete(absl::Status (Client::*call)(const std::string&, bool*), const std::string& name) {
    bool existed = false;
    const absl::Status status = (client_.*call)(name, &existed);
    return status.ok() ? Answer(existed ? "" : "missing") : status;
  }

  Answer ListFences() {
    const absl::StatusOr<std::vector<FenceStatus>> fences = client_.ListFences();
    if (!fences.ok()) return fences.status();
    std::string text;
    for (const FenceStatus& fence : *fences) absl::StrAppend(&text, fence.election, " ", fence.token, " ");
    return text;
  }

  Answer GetEpoch(const std::string& election) {
    const absl::StatusOr<Epoch> epoch = client_.GetEpoch({.election = election});
    return epoch.ok() ? Describe(*epoch) : epoch.status();
  }

  Answer NextLeader() {
    for (const Epoch& epoch : *watch_) {
      if (epoch.has_leader()) return Describe(epoch);
    }
    return Plain(watch_->status());
  }

  void StartCampaigns(const Command& command) {
    for (int number = 0; number < std::stoi(command.Word(2)); ++number) {
      many_.push_back(client_.Campaign(absl::StrCat(command.Word(1), number), command.ForCampaign()));
    }
  }

  Answer SumOfTokens() {
    uint64_t sum = 0;
    for (Campaign& campaign : many_) {
      const absl::StatusOr<Lease> lease = campaign.WaitUntilElected();
      if (!lease.ok()) return lease.status();
      sum += lease->token();
    }
    return absl::StrCat(sum);
  }

  void StartCampaign(const Command& command) {
    CampaignOptions options = command.ForCampaign();
    options.on_lost = [this](const Lease& lease) {
      const std::lock_guard lock(mutex_);
      losses_.push_back(lease.token());
      lost_.notify_one();
    };
    campaign_ = client_.Campaign(command.Word(1), std::move(options));
  }

  Answer WaitUntilElected(absl::Duration wait) {
    const absl::StatusOr<Lease> lease = campaign_->WaitUntilElected(wait);
    if (!lease.ok()) return lease.status();
    lease_ = *lease;
    return absl::StrCat(lease->token());
  }

  Answer WaitForLoss() {
    std::unique_lock lock(mutex_);
    lost_.wait(lock, [this] { return !losses_.empty(); });
    const uint64_t token = losses_.front();
    losses_.pop_front();
    return absl::StrCat(token);
  }

  Answer NodeName() {
    const absl::StatusOr<NodeStatus> node = client_.Status();
    return node.ok() ? Answer(node->name) : node.status();
  }

  Answer Trim(const std::string& cursor) {
    absl::Status status;
    for (const TrimResult& result : client_.Trim(cursor)) status.Update(result.oldest_cursor.status());
    return Plain(status);
  }

  std::mutex mutex_;
  std::condition_variable lost_;
  std::deque<uint64_t> losses_;

  Client client_;
  std::optional<Subscription> subscription_;
  Message last_message_;
  std::map<std::string, Message> named_messages_;
  std::optional<EpochWatch> watch_;
  std::optional<Campaign> campaign_;
  std::vector<Campaign> many_;
  std::optional<Lease> lease_;
};

}  // namespace
}  // namespace epochcast

int main(int argc, char** argv) {
  epochcast::Runner runner({argv + 2, argv + argc}, absl::Seconds(std::stod(argv[1])));
  for (std::string line; std::getline(std::cin, line);) {
    const epochcast::Answer answer = runner.Run(epochcast::Command(line));
    std::cout << absl::StatusCodeToString(answer.status().code()) << ' '
              << (answer.ok() ? *answer : std::string(answer.status().message())) << '\n'
              << std::flush;
  }
}
