#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "epochcast/client_options.h"

namespace epochcast::load {

// The flags, which main.cc describes.
struct Options {
  std::string system;
  std::vector<std::string> endpoints;
  std::vector<std::string> read_endpoints;
  TlsFiles tls;
  size_t size = 0;
  size_t in_flight = 0;
  size_t publishers = 0;
  size_t subscribers = 0;
  uint64_t count = 0;
  bool keys = false;
  bool topics = false;
  bool retry = false;
  bool roaming = false;
  bool retention = false;
  bool unpaced = false;
  bool causal = false;
  bool fenced = false;
  std::string name;
  uint64_t ack_every = 0;
  std::string prefix;
  absl::Duration ttl;
};

}  // namespace epochcast::load
