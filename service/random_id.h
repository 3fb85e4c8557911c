#pragma once

#include <cstdint>
#include <random>

namespace epochcast::service {

// Never 0, which means "none".
inline uint64_t RandomId() {
  std::random_device source("/dev/urandom");
  return std::uniform_int_distribution<uint64_t>(1)(source);
}

}  // namespace epochcast::service
