#include "tests/process/harness/relay.h"

#include <sys/socket.h>

#include <cerrno>
#include <vector>

namespace epochcast::process {

Relay::Relay(uint16_t target) : target_(target) {
  listen(port_.socket().descriptor(), SOMAXCONN);
  acceptor_ = std::jthread([this] { Accept(); });
}

Relay::~Relay() {
  shutdown(port_.socket().descriptor(), SHUT_RDWR);
  acceptor_.join();
  Reset();
}

void Relay::Cut(Direction direction) {
  const std::lock_guard lock(mutex_);
  cut_[direction] = true;
}

void Relay::Cut() {
  Cut(kRequests);
  Cut(kReplies);
}

void Relay::Heal() {
  const std::lock_guard lock(mutex_);
  cut_ = {};
  changed_.notify_all();
}

void Relay::Reset() {
  const std::lock_guard lock(mutex_);
  for (Connection& connection : connections_) {
    connection.broken = true;
    shutdown(connection.caller.descriptor(), SHUT_RDWR);
    shutdown(connection.callee.descriptor(), SHUT_RDWR);
  }
  changed_.notify_all();
}

void Relay::Accept() {
  while (true) {
    Socket caller(accept4(port_.socket().descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!caller && errno == EINVAL) return;
    if (!caller) continue;
    const std::lock_guard lock(mutex_);
    connections_.remove_if([](const Connection& each) { return each.finished.load(); });
    Connection& connection = connections_.emplace_back();
    connection.caller = std::move(caller);
    connection.thread = std::jthread([this, &connection] { Serve(connection); });
  }
}

void Relay::Serve(Connection& connection) {
  if (Connect(connection)) {
    const std::jthread replies([&] { Pump(connection, kReplies); });
    Pump(connection, kRequests);
  }
  shutdown(connection.caller.descriptor(), SHUT_RDWR);
  connection.finished = true;
}

bool Relay::Connect(Connection& connection) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return connection.broken || (!cut_[kRequests] && !cut_[kReplies]); });
  if (!connection.broken) connection.callee = Dial(target_);
  return static_cast<bool>(connection.callee);
}

void Relay::Pump(Connection& connection, Direction direction) {
  const int from = (direction == kRequests ? connection.caller : connection.callee).descriptor();
  const int to = (direction == kRequests ? connection.callee : connection.caller).descriptor();
  std::vector<char> buffer(size_t{64} << 10);
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(recv(from, buffer.data(), buffer.size(), 0));
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return connection.broken || !cut_[direction]; });
    }
    if (count <= 0 || TEMP_FAILURE_RETRY(send(to, buffer.data(), count, MSG_NOSIGNAL)) != count) break;
  }
  shutdown(to, SHUT_WR);
}

}  // namespace epochcast::process
