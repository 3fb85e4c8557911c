#pragma once

#include <unistd.h>

#include <cstdint>
#include <string>
#include <utility>

namespace epochcast::process {

// Owns a socket, or with -1 none.
class Socket {
 public:
  explicit Socket(int descriptor = -1) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Socket() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int descriptor() const { return descriptor_; }
  explicit operator bool() const { return descriptor_ >= 0; }

 private:
  int descriptor_;
};

// A free port on loopback. It stays bound, so the kernel gives it to nobody else even while its node is down. A server
// that names it, with SO_REUSEADDR, can listen there.
class Port {
 public:
  Port();

  uint16_t number() const { return number_; }
  std::string address() const { return "127.0.0.1:" + std::to_string(number_); }
  const Socket& socket() const { return socket_; }

 private:
  Socket socket_;
  uint16_t number_ = 0;
};

// No socket if nothing listens there.
Socket Dial(uint16_t port);

}  // namespace epochcast::process
