#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/checkers/disaster_history.h"
#include "tests/sim/clients/candidate.h"
#include "tests/sim/stage.h"

namespace epochcast::sim {

// What a call to the replicate lane came to.
struct Answer {
  absl::Status status;
  std::vector<std::string> payloads;
  std::string cursor;  // Or the receipt.
  core::Position position;
};

// Calls `done` once: when the call ends, or with DEADLINE_EXCEEDED. A subscription is read as fast as it comes.
void Ask(World& world, Node& node, core::BroadcastRequest request, Duration timeout,
         std::function<void(const Answer&)> done);

// The clients of a cluster in trouble. They send keyed messages, read by cursor and campaign, through any node.
class Users {
 public:
  Users(Stage& stage, checkers::DisasterHistory& history);

  // While they rest they begin nothing.
  void Rest(bool resting) { resting_ = resting; }
  // Their machines sleep.
  void Doze(Duration span);
  // From now on every key that was sent so far may be forgotten.
  void OutliveKeys() { remembered_from_ = sent_.size(); }
  // A wrong clock may make the nodes forget any key, at any time.
  void DistrustKeys();

  // Sends a new message, and retries it through other nodes for a few seconds.
  void Send(size_t padding = 0);
  // Sends an old key again, once.
  void Resend();
  // What was acknowledged may be lost, unless it `survives`.
  void AcceptLoss(const std::function<bool(core::Position, Time acknowledged)>& survives);
  // Broadcasts after each of the latest receipts, and after some that may be of lost messages.
  void NameReceipts();
  // Each reader reads once more, to the end.
  void CatchUp();

  // No call is open.
  bool idle() const { return open_calls_ == 0; }
  // Of some reader. Empty if that has none.
  const std::string& cursor() { return random_.Pick(readers_).cursor; }
  bool has_holder() const;

 private:
  struct Sent {
    checkers::DisasterHistory::Message& message;
    std::string receipt;
    core::Position position;
    Time acknowledged{};
  };
  struct Reader {
    std::string name;
    checkers::DisasterHistory::Reading* reading = nullptr;
    std::string cursor;
    bool busy = false;
  };

  Sent& NewMessage(size_t padding);
  void Attempt(size_t index, int retries);
  void Read(Reader& reader, bool insist);
  void Call(core::BroadcastRequest request, Duration timeout, std::function<void(const Answer&)> done);
  void ChangeHolder();
  void Repeat(Duration longest_gap, const std::function<void()>& act);

  Cluster& cluster_;
  World& world_;
  Random& random_;
  checkers::DisasterHistory& history_;
  std::deque<Sent> sent_;
  std::deque<Reader> readers_;
  std::vector<Candidate*> candidates_;
  size_t remembered_from_ = 0;
  Time dozing_until_{};
  int open_calls_ = 0;
  bool keys_distrusted_ = false;
  bool resting_ = false;
};

}  // namespace epochcast::sim
