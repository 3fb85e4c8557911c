#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/epoch/calls.h"
#include "core/text.h"

namespace epochcast::core {

// Logs each new holder of a named election. Thousands may change at once, so past a few it only counts them.
class HolderLog {
 public:
  void Note(const std::string& election, const Epoch& epoch, Instant now, NodeEffects& out) {
    Flush(now, out);
    if (changes_++ == 0) period_ends_ = now + kPeriod;
    if (changes_ > kLinesPerPeriod) return;
    out.Note(Notice::Level::kInfo,
             absl::StrCat("election ", Quote(election), ": ", Quote(epoch.holder ? *epoch.holder : ""), " holds token ",
                          epoch.ts.value(), " through ", epoch.leader));
  }

  // Call it now and then.
  void Flush(Instant now, NodeEffects& out) {
    if (now < period_ends_) return;
    if (const uint64_t changes = std::exchange(changes_, 0); changes > kLinesPerPeriod) {
      out.Note(Notice::Level::kInfo,
               absl::StrCat(changes - kLinesPerPeriod, " more changes of holder were not logged"));
    }
  }

 private:
  static constexpr Duration kPeriod = std::chrono::seconds(10);
  static constexpr uint64_t kLinesPerPeriod = 20;

  uint64_t changes_ = 0;
  Instant period_ends_ = kLongAgo;
};

}  // namespace epochcast::core
