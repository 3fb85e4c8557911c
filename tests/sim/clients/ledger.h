#pragma once

#include <string>
#include <vector>

#include "tests/checkers/history.h"

namespace epochcast::sim {

// What all clients of a run saw, and what they pass to each other behind the cluster's back.
struct Ledger {
  struct Receipt {
    std::string payload;
    std::string text;
  };
  struct Bookmark {
    checkers::ReadPrefix read;
    std::string cursor;
  };

  checkers::BroadcastHistory broadcast;
  checkers::EpochHistory epochs;
  std::vector<Receipt> receipts;
  std::vector<Bookmark> bookmarks;
};

}  // namespace epochcast::sim
