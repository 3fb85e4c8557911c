#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"

namespace epochcast {

// An election's fence. Only messages under this token get through.
struct FenceStatus {
  std::string election;
  uint64_t token = 0;
  // Where in the order it was raised.
  uint64_t index = 0;
};

// A cursor that the cluster keeps.
struct NamedCursor {
  std::string name;
  std::string cursor;
  // It covers the order through this index.
  uint64_t index = 0;
  // About how many messages follow it, whatever their topics. 0 once it has them all.
  uint64_t lag = 0;
  // The age of the first of those.
  absl::Duration behind;
  // About how many messages the answering node still keeps before it. Retention has passed it if that is negative.
  int64_t margin = 0;
};

// One connection to a node's client port. A program may have several.
struct ConnectedClient {
  // HOST:PORT of its end, or of the proxy that it came through.
  std::string address;
  // Its certificate's common name, and then the other DNS names. None without TLS, or until its first call.
  std::vector<std::string> certificate_names;
  // How many calls are open, by method, as in "Subscribe".
  std::map<std::string, uint32_t> calls;
  absl::Duration connected_for;
};

}  // namespace epochcast
