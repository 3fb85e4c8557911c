#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

namespace epochcast::client {

// Decides what a named subscription may save: the cursor before the first message that is not done. Messages count from
// 0 as they arrive, and may be done in any order, and more than once.
class Progress {
 public:
  // `cursor` resumes after the first `received` messages, and after what the stream has skipped.
  void OnResponse(uint64_t received, const std::string& cursor);
  // The message's own cursor is CompleteStem(*stem, seq).
  void OnDone(uint64_t ordinal, const std::shared_ptr<const std::string>& stem, uint64_t seq);

  // Empty until there is one.
  std::string Cursor() const;
  // How many stretches of messages that are not done lie before some that are.
  size_t holes() const { return runs_.size(); }

 private:
  // Consecutive messages that are done. It has the cursor of the last.
  struct Run {
    uint64_t end = 0;
    std::shared_ptr<const std::string> stem;
    uint64_t seq = 0;
  };

  void PassResponse();

  // It starts at 0. Without a stem, its cursor is `passed_cursor_`.
  Run done_;
  std::string passed_cursor_;
  // By their first message.
  std::map<uint64_t, Run> runs_;
  uint64_t received_ = 0;
  std::string received_cursor_;
};

}  // namespace epochcast::client
