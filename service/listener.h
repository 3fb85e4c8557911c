#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "service/address.h"
#include "service/visitor.h"

namespace epochcast::service {

// Accepts the connections of one port, on a thread of its own. It closes at once those that it has no room for, so
// that no port can take the descriptors that the store and the other ports need. gRPC 1.51 sets no such limit, and
// never accepts again once it has run out.
class Listener {
 public:
  // Says why there is no room for one more beside `connections`, or nothing if there is.
  using Refusal = std::function<std::string(size_t connections)>;
  // Takes over a socket that does not block.
  using Handler = std::function<void(int listening, int connection)>;

  // Its handler closes it without telling, and the number is then used again.
  struct Connection {
    bool IsStill(int descriptor) const;
    bool open() const { return IsStill(socket); }

    int socket = -1;
    ino_t inode = 0;
    std::shared_ptr<Visitor> visitor;
  };

  // Connections wait from now until Start.
  static absl::StatusOr<std::unique_ptr<Listener>> Open(const Address& address);
  ~Listener();

  void Start(Refusal refusal, Handler handler);
  // The port is closed when this returns. Open connections go on.
  void Stop();

  // Any thread may call the rest. The count may be a second old.
  size_t connections() const;
  uint64_t refused() const { return refused_; }
  // `peer` is as gRPC writes it. For a connection that has closed, these give 0 and do nothing.
  uint64_t BytesDelivered(const std::string& peer) const;
  void Disconnect(const std::string& peer) const;
  // Null for one that has closed.
  std::shared_ptr<Visitor> VisitorAt(const std::string& peer) const { return Find(peer).visitor; }
  // In no order, and with some that have just closed. An address is as in "127.0.0.1:5000" or "::1:5000".
  std::vector<std::pair<std::string, Connection>> List() const;

 private:
  Listener(Address address, std::vector<int> sockets);
  void Run(const Refusal& refusal, const Handler& handler);
  void Accept(int listening, const Refusal& refusal, const Handler& handler);
  void Complain(const std::string& cause);
  void ForgetClosed();
  Connection Find(const std::string& peer) const;

  const Address address_;
  std::vector<int> sockets_;
  std::atomic<bool> stopping_ = false;
  std::atomic<uint64_t> refused_ = 0;
  std::chrono::steady_clock::time_point counted_at_;
  std::chrono::steady_clock::time_point next_complaint_;

  mutable std::mutex mutex_;
  absl::flat_hash_map<std::string, Connection> connections_;  // By the other end's address.
  std::thread thread_;
};

}  // namespace epochcast::service
