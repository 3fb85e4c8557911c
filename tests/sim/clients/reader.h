#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/logic/resume_point.h"
#include "tests/sim/clients/client.h"
#include "tests/sim/clients/publisher.h"

namespace epochcast::sim {

// Subscribes through the library's ResumePoint. After OUT_OF_RANGE it starts afresh.
class Reader final : public Client {
 public:
  struct Habits {
    bool from_now = false;
    std::vector<std::string> topics;
    bool follows = true;
    Duration longest_think = 100us;  // Over one response.
    // The chance, at each message, that it exits and starts again from that message's cursor.
    double restlessness = 0;
    double causality = 0;            // The chance that a stream is a causal one.
    Publisher* publisher = nullptr;  // Of the same client.
  };

  Reader(Setup setup, Habits habits);

  // It has read every message of `order`.
  bool Reached(const core::Prefix& order) const;
  bool finished() const { return !habits_.follows && resume_.finished(); }
  // From now on it reads as fast as it can.
  void Hurry();

  checkers::ReaderLog& log() { return ledger_.broadcast.readers[log_]; }

 private:
  void Advance() override;
  void BeginLog();
  void Restart(const std::string& from);
  void OnPage(const core::Page& page);
  // Says whether the reader is still on the same stream.
  bool Take(const v1::Deliver& deliver, const std::string& cursor_stem);
  void OnEnded(const absl::Status& status);

  Habits habits_;
  size_t log_ = 0;
  client::Failover failover_;
  client::ResumePoint resume_;
  std::shared_ptr<Call<core::BroadcastCore>> call_;
  Time asked_{};
  bool owes_next_page_ = false;
  v1::SubscribeResponse response_;
};

}  // namespace epochcast::sim
