#pragma once

#include <string>
#include <vector>

#include "core/config.h"
#include "tests/core/memory_store.h"

namespace epochcast::fuzz {

// What member a of a pair stored and heard, while both published, held an election and dropped old messages.
struct Recording {
  core::Config config;
  core::Moment end;
  core::MemoryStore midway;  // Before the messages below.
  core::MemoryStore final;
  std::vector<std::string> heartbeats;
  std::vector<std::string> replications;
};

const Recording& Record();

}  // namespace epochcast::fuzz
