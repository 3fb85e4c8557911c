#include "client/marked_socket.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <random>

#include "absl/strings/numbers.h"

namespace epochcast::client {
namespace {

// From 17 to 35 minutes.
int NextMark() {
  constexpr unsigned kMarks = 1 << 20;
  static std::atomic<unsigned> count = std::random_device()();
  return static_cast<int>(kMarks + count++ % kMarks);
}

}  // namespace

MarkedSocket::MarkedSocket(uint16_t peer_port) : peer_port_(peer_port), mark_(NextMark()) {}

Traffic MarkedSocket::Measure() {
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(Find(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return {};
  return {.received = info.tcpi_bytes_received,
          .acknowledged = info.tcpi_bytes_acked,
          .backlog = info.tcpi_notsent_bytes > 0};
}

void MarkedSocket::Shutdown() {
  // gRPC may close its descriptor at any moment, and the number then goes to another file.
  const int own = fcntl(Find(), F_DUPFD_CLOEXEC, 0);
  if (own < 0) return;
  if (Is(own)) shutdown(own, SHUT_RDWR);
  close(own);
}

bool MarkedSocket::Is(int descriptor) const {
  int timeout = 0;
  socklen_t size = sizeof timeout;
  if (getsockopt(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout, &size) != 0 || timeout != mark_) return false;
  // An IPv4 address has its port in the same place.
  sockaddr_in6 peer{};
  size = sizeof peer;
  return getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &size) == 0 && ntohs(peer.sin6_port) == peer_port_;
}

int MarkedSocket::Find() {
  if (Is(descriptor_)) return descriptor_;
  std::error_code error;
  for (std::filesystem::directory_iterator each("/proc/self/fd", error), end; each != end; each.increment(error)) {
    if (absl::SimpleAtoi(each->path().filename().string(), &descriptor_) && Is(descriptor_)) return descriptor_;
  }
  return descriptor_ = -1;
}

}  // namespace epochcast::client
