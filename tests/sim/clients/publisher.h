#pragma once

#include <deque>
#include <optional>
#include <string>

#include "client/logic/outbox.h"
#include "tests/sim/clients/client.h"

namespace epochcast::sim {

// Broadcasts through the library's Outbox, which numbers, retries and fails over.
class Publisher final : public Client {
 public:
  struct Message {
    std::string payload;
    std::string topic;
    std::string key;
    const Ledger::Receipt* after_receipt = nullptr;
    const Ledger::Bookmark* after_bookmark = nullptr;
  };

  Publisher(Setup setup, absl::Duration timeout);

  void Publish(const Message& message);
  // A subscription of this client has handed out `deliver`, and with it `read`.
  void NoteRead(const v1::Deliver& deliver, checkers::ReadPrefix read);
  // Puts what is still in doubt into the ledger.
  void Close();

  size_t pending() const { return pending_.size(); }
  const checkers::PublisherLog& acknowledged() const { return acknowledged_; }

 private:
  void Advance() override;
  void OnIndication(const core::BroadcastIndication& indication);
  void OnAcknowledged(const core::Acknowledged& acknowledged);
  void EndStream(const absl::Status& status);
  void GiveUp(size_t count, bool refused);

  client::Outbox outbox_;
  std::shared_ptr<Call<core::BroadcastCore>> call_;
  bool may_send_ = false;
  std::deque<checkers::Published> pending_;
  std::optional<checkers::ReadPrefix> read_;
  checkers::PublisherLog& acknowledged_;
};

// Sends one keyed message with the unary call, as a caller that restarts and remembers nothing but the key would.
class KeyedSender final : public Client {
 public:
  KeyedSender(Setup setup, const std::string& key, const std::string& payload);

  // It does not wait for earlier attempts.
  void Attempt(Node& node);

 private:
  void Advance() override {}

  v1::BroadcastRequest request_;
  checkers::Published& published_;
  int unrefused_attempts_ = 0;
};

}  // namespace epochcast::sim
