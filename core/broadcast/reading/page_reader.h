#pragma once

#include <string>

#include "absl/container/flat_hash_map.h"
#include "core/broadcast/calls.h"
#include "core/broadcast/logs/logs.h"
#include "core/broadcast/logs/replay.h"
#include "core/broadcast/logs/run_index.h"
#include "core/broadcast/reading/topic_filter.h"

namespace epochcast::core {

// Reads one subscriber's messages, a page at a time. It passes over other topics, and over a copy of a message whenever
// the cursor already covers another copy. So what it hands out depends on the cursor alone, and not on the node.
class PageReader {
 public:
  struct Options {
    ClusterId cluster;
    TopicFilter topics;
    bool compact_cursors = false;
  };

  PageReader(const Config& config, const Logs& logs, const RunIndex& index, Options options, Frontier from)
      : config_(config),
        logs_(logs),
        index_(index),
        options_(std::move(options)),
        replay_(logs.batches(), std::move(from)) {}

  // Adds messages within `limit` to `page`, and returns whether it left any for later. The floor must be covered.
  bool Read(const Frontier& limit, Page& page);

  const Frontier& at() const { return replay_.at(); }
  // The work that the last Read took.
  size_t steps() const { return steps_; }

 private:
  // A page runs this many times over its budgets to finish a batch, or the next would have to read that batch again.
  static constexpr size_t kOverrun = 3;

  void ReadBatch(BatchPtr batch, Page& page);
  void Fill(Slice& slice, uint64_t count, std::string_view& body);
  bool Overfull() const { return page_bytes_ >= kOverrun * config_.budgets.page_bytes; }
  uint64_t CountSeen(std::string_view publisher, uint64_t first_number, uint64_t count);
  void NoteSeen(std::string_view publisher, uint64_t number);

  const Config& config_;
  const Logs& logs_;
  const RunIndex& index_;
  const Options options_;
  Replay replay_;
  // For recent publishers, the highest number that the cursor covers. It saves asking the index for each run.
  absl::flat_hash_map<std::string, uint64_t> highest_seen_;

  // About the page being read.
  size_t page_bytes_ = 0;
  size_t steps_ = 0;
  OriginId stem_origin_;
  size_t stem_bytes_ = 0;
};

}  // namespace epochcast::core
