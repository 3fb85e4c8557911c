#include "service/listener.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "spdlog/spdlog.h"

namespace epochcast::service {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr milliseconds kCountPeriod(1000);
constexpr milliseconds kCountPeriodWhenFull(50);
constexpr milliseconds kPauseAfterError(50);
constexpr std::chrono::seconds kComplaintPeriod(30);

struct SocketOption {
  int level;
  int name;
  int value;
};

constexpr SocketOption kSocketOptions[] = {
    {IPPROTO_TCP, TCP_NODELAY, 1},
    // The kernel drops a connection whose other end has vanished within a minute. Unlike gRPC's pings, its probes do
    // not queue behind data, so a slow link is never taken for a dead one.
    {SOL_SOCKET, SO_KEEPALIVE, 1},
    {IPPROTO_TCP, TCP_KEEPIDLE, 30},
    {IPPROTO_TCP, TCP_KEEPINTVL, 10},
    {IPPROTO_TCP, TCP_USER_TIMEOUT, 30'000},
    // Otherwise the kernel holds megabytes for each client that has stopped reading, which count in a container.
    {IPPROTO_TCP, TCP_NOTSENT_LOWAT, 256 * 1024},
};

// As in "127.0.0.1:5000" or "::1:5000", with no zone.
std::string NameOf(const sockaddr_storage& address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(reinterpret_cast<const sockaddr*>(&address), size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  const absl::string_view bare = absl::StripPrefix(host.data(), "::ffff:");
  return absl::StrCat(bare.substr(0, bare.find('%')), ":", port.data());
}

// From "ipv4:127.0.0.1:5000" or "ipv6:%5B::1%5D:5000".
std::string NameOf(const std::string& peer) {
  if (absl::string_view plain = peer; absl::ConsumePrefix(&plain, "ipv4:")) return std::string(plain);
  const std::string text =
      absl::StrReplaceAll(peer.substr(peer.find(':') + 1), {{"%5B", ""}, {"%5D", ""}, {"[", ""}, {"]", ""}});
  const size_t port = std::min(text.rfind(':'), text.size());
  return absl::StrCat(absl::StripPrefix(text.substr(0, std::min(text.find('%'), port)), "::ffff:"), text.substr(port));
}

ino_t InodeOf(int descriptor) {
  struct stat status{};
  return fstat(descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

}  // namespace

bool Listener::Connection::IsStill(int descriptor) const { return inode != 0 && InodeOf(descriptor) == inode; }

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(const Address& address) {
  absl::StatusOr<std::vector<int>> sockets = Listen(address);
  if (!sockets.ok()) return sockets.status();
  return std::unique_ptr<Listener>(new Listener(address, *std::move(sockets)));
}

Listener::Listener(Address address, std::vector<int> sockets)
    : address_(std::move(address)), sockets_(std::move(sockets)) {}

Listener::~Listener() { Stop(); }

void Listener::Start(Refusal refusal, Handler handler) {
  thread_ = std::thread([this, refusal = std::move(refusal), handler = std::move(handler)] { Run(refusal, handler); });
}

void Listener::Stop() {
  stopping_ = true;
  for (const int socket : sockets_) shutdown(socket, SHUT_RDWR);
  if (thread_.joinable()) thread_.join();
  for (const int socket : std::exchange(sockets_, {})) close(socket);
}

void Listener::Run(const Refusal& refusal, const Handler& handler) {
  pthread_setname_np(pthread_self(), "listener");
  std::vector<pollfd> events;
  events.reserve(sockets_.size());
  for (const int socket : sockets_) events.push_back({.fd = socket, .events = POLLIN});
  while (!stopping_) {
    poll(events.data(), events.size(), static_cast<int>(kCountPeriod.count()));
    if (Clock::now() - counted_at_ >= kCountPeriod) ForgetClosed();
    for (const pollfd& event : events) {
      if (event.revents != 0 && !stopping_) Accept(event.fd, refusal, handler);
    }
  }
}

void Listener::Accept(int listening, const Refusal& refusal, const Handler& handler) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  const int socket = accept4(listening, reinterpret_cast<sockaddr*>(&address), &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (socket < 0) {
    if (errno == EAGAIN || errno == ECONNABORTED || errno == EINTR || stopping_) return;
    Complain(std::strerror(errno));
    return std::this_thread::sleep_for(kPauseAfterError);
  }
  if (!refusal(connections()).empty() && Clock::now() - counted_at_ >= kCountPeriodWhenFull) ForgetClosed();
  if (const std::string cause = refusal(connections()); !cause.empty()) {
    close(socket);
    ++refused_;
    return Complain(cause);
  }
  for (const auto& [level, name, value] : kSocketOptions) setsockopt(socket, level, name, &value, sizeof value);
  {
    const std::lock_guard lock(mutex_);
    connections_[NameOf(address, size)] = {socket, InodeOf(socket), std::make_shared<Visitor>()};
  }
  handler(listening, socket);
}

void Listener::Complain(const std::string& cause) {
  if (Clock::now() < next_complaint_) return;
  next_complaint_ = Clock::now() + kComplaintPeriod;
  spdlog::warn("refusing connections on {}: {}", address_.ToString(), cause);
}

// Only this thread changes the table, so it reads it without the lock, for which the lanes may be waiting.
void Listener::ForgetClosed() {
  counted_at_ = Clock::now();
  std::vector<std::string> closed;
  for (const auto& [name, connection] : connections_) {
    if (!connection.open()) closed.push_back(name);
  }
  const std::lock_guard lock(mutex_);
  for (const std::string& name : closed) connections_.erase(name);
}

size_t Listener::connections() const {
  const std::lock_guard lock(mutex_);
  return connections_.size();
}

std::vector<std::pair<std::string, Listener::Connection>> Listener::List() const {
  const std::lock_guard lock(mutex_);
  return {connections_.begin(), connections_.end()};
}

Listener::Connection Listener::Find(const std::string& peer) const {
  const std::string name = NameOf(peer);
  const std::lock_guard lock(mutex_);
  const auto found = connections_.find(name);
  return found == connections_.end() ? Connection() : found->second;
}

uint64_t Listener::BytesDelivered(const std::string& peer) const {
  const Connection connection = Find(peer);
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(connection.socket, IPPROTO_TCP, TCP_INFO, &info, &size);
  return connection.open() ? info.tcpi_bytes_acked : 0;
}

void Listener::Disconnect(const std::string& peer) const {
  const Connection connection = Find(peer);
  if (!connection.open()) return;
  // A copy cannot become another socket between the check and the shutdown.
  const int copy = fcntl(connection.socket, F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return;
  if (connection.IsStill(copy)) {
    const linger drop_unsent{.l_onoff = 1, .l_linger = 0};
    setsockopt(copy, SOL_SOCKET, SO_LINGER, &drop_unsent, sizeof drop_unsent);
    shutdown(copy, SHUT_RDWR);
  }
  close(copy);
}

}  // namespace epochcast::service
