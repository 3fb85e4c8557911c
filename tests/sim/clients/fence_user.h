#pragma once

#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/sim/clients/client.h"

namespace epochcast::sim {

// Plays the holders of one election, present and deposed. They raise its fence and publish under it, and ask for places
// in the order. Each message is sent through several nodes, at once or later, and must always get the same verdict.
class FenceUser final : public Client {
 public:
  explicit FenceUser(Setup setup) : Client(std::move(setup)) {}

  // Does one of those things.
  void Act();
  // From now on it sends each message again until it has its verdict.
  void Finish() { Advance(); }
  bool done() const;

 private:
  struct Fence {
    std::string text;
    uint64_t token = 0;
  };
  struct Message {
    checkers::Published* published;
    core::Publication publication;
    std::optional<bool> accepted;
    int attempts = 0;  // That are under way.
  };

  void Advance() override;
  void Raise(uint64_t token);
  void Delete();
  void Send();
  void Attempt(Message& message);
  void OnVerdict(Message& message, const core::Acknowledgement& run);
  Node& AnyNode() { return cluster_[world_.random().Member(cluster_.everyone())]; }

  uint64_t highest_token_ = 0;
  bool ever_deleted_ = false;
  std::vector<Fence> fences_;
  std::deque<Message> messages_;
  checkers::PublisherLog* numbered_ = nullptr;
};

}  // namespace epochcast::sim
