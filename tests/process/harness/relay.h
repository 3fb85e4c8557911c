#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>
#include <string>
#include <thread>

#include "tests/process/harness/loopback.h"

namespace epochcast::process {

// A network path to one port. A cut is silent, as on a real network: sockets stay open, nothing arrives, not even a
// close, and what was sent meanwhile arrives late once the path has healed. No new connection gets through a cut.
class Relay {
 public:
  enum Direction { kRequests, kReplies };

  explicit Relay(uint16_t target);
  ~Relay();

  std::string address() const { return port_.address(); }

  void Cut(Direction direction);
  void Cut();
  void Heal();
  // Breaks every connection, and loses what is on its way.
  void Reset();
  // For new connections.
  void Retarget(uint16_t target) { target_ = target; }

 private:
  struct Connection {
    Socket caller;
    Socket callee;
    bool broken = false;
    std::atomic<bool> finished = false;
    std::jthread thread;
  };

  void Accept();
  void Serve(Connection& connection);
  bool Connect(Connection& connection);
  void Pump(Connection& connection, Direction direction);

  const Port port_;
  std::atomic<uint16_t> target_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::array<bool, 2> cut_{};
  std::list<Connection> connections_;
  std::jthread acceptor_;
};

}  // namespace epochcast::process
