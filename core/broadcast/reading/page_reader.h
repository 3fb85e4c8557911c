#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "core/broadcast/calls.h"
#include "core/broadcast/logs/run_index.h"
#include "core/broadcast/reading/topic_filter.h"
#include "core/broadcast/reading/walk.h"

namespace epochcast::core {

// Reads one subscriber's messages, a page at a time. It passes over other topics, refused messages, and a copy of a
// message whenever the cursor already covers another copy. So what it hands out depends on the cursor alone, and not on
// the node.
class PageReader {
 public:
  struct Options {
    TopicFilter topics;
    bool compact_cursors = false;
    bool causal = false;
  };

  // `options` outlives the reader.
  PageReader(const Config& config, const Logs& logs, const Order& order, const RunIndex& index, const Options& options,
             Place from)
      : config_(config),
        logs_(logs),
        order_(order),
        index_(index),
        options_(options),
        walk_(logs, order.decided(), std::move(from)) {}

  // Adds messages to `page`, or with none passes over them. Returns whether it left any for later. The floor must be
  // covered.
  bool Read(Page* page);

  const Walk& walk() const { return walk_; }
  // The work that the last Read took.
  size_t steps() const { return steps_; }
  // A causal reader has stopped at a batch that needs its verdict.
  bool awaits_order() const { return awaits_order_; }

 private:
  // A page runs this many times over its budgets to finish a batch, or the next would have to read that batch again.
  static constexpr size_t kOverrun = 3;

  std::optional<Walk::Stop> Next();
  bool NeedsNoVerdict(const internal::BatchHeader& header);
  bool Seek(const Walk::Stop& stop);
  void ReadBatch(const Walk::Stop& stop, Page& page);
  Seq FirstToShow(const internal::Run& run, Seq run_first, Position first, uint64_t forgotten_eras);
  void Fill(const Walk::Stop& stop, Slice& slice, uint64_t count, std::string_view& body);
  bool Overfull() const { return page_bytes_ >= kOverrun * config_.budgets.page_bytes; }
  uint64_t CountSeen(std::string_view publisher, uint64_t first_number, uint64_t count);
  void NoteSeen(std::string_view publisher, uint64_t number);

  const Config& config_;
  const Logs& logs_;
  const Order& order_;
  const RunIndex& index_;
  const Options& options_;
  Walk walk_;
  // For recent publishers, the highest number that the cursor covers. It saves asking the index for each run.
  absl::flat_hash_map<std::string, uint64_t> highest_seen_;
  uint64_t forgotten_eras_ = 0;  // By the batches for which that holds.
  bool awaits_order_ = false;

  // About the page being read.
  size_t page_bytes_ = 0;
  size_t steps_ = 0;
  std::tuple<OriginId, uint64_t, uint64_t> stem_for_;
  size_t stem_bytes_ = 0;
};

}  // namespace epochcast::core
