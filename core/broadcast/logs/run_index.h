#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "absl/container/btree_map.h"
#include "absl/container/inlined_vector.h"
#include "core/broadcast/logs/batch.h"
#include "core/order/order_log.h"
#include "core/storage/key_value.h"

// The index from publishers' numbers to the copies of their messages. It lives in the store, so memory does not grow
// with it. A publisher's numbers only rise within one log, and a copy of a number follows some copy of the one before.
namespace epochcast::core {

// The publisher that a client's id stands for.
std::string PublisherOfId(std::string_view id);
// A key is a publisher of one message. Two payloads under one key are two publishers with the same name.
std::string PublisherOfKey(std::string_view key, std::string_view topic, std::string_view headers,
                           std::string_view payload);
bool IsKey(std::string_view publisher);

void IndexRuns(const internal::BatchHeader& header, Write& out);
std::string RunKey(std::string_view publisher, const NumberedRun& run);

class RunIndex {
 public:
  using Runs = absl::InlinedVector<NumberedRun, 2>;

  RunIndex(const KeyValueReader& store, const OrderLog& order) : store_(store), order_(order) {}

  // Both leave out the runs of eras below `forgotten`, stale ones, and refused keys. A refused number is used up.
  // From each log, the first run of the publisher that has `number` or a higher one.
  Runs Find(std::string_view publisher, uint64_t number, uint64_t forgotten) const;
  // The runs of every publisher with this key's name.
  Runs FindKey(std::string_view publisher, uint64_t forgotten) const;

  // How many it has made. A lookup takes one for each log that its publisher has written to.
  size_t seeks() const { return seeks_; }

  // For a batch that is being erased. Each publisher's latest run stays, as the proof of all its numbers so far.
  void UnindexEarlierRuns(const internal::BatchHeader& header, Write& out) const;

  // Makes a run of this node's own log known before the store has it.
  void Expect(std::string_view publisher, const NumberedRun& run);
  void OnOwnLogSynced(Seq through);

 private:
  bool Counts(std::string_view publisher, const NumberedRun& run, uint64_t forgotten) const;

  const KeyValueReader& store_;
  const OrderLog& order_;
  mutable size_t seeks_ = 0;
  absl::btree_map<std::string, NumberedRun> expected_;
  std::deque<std::pair<Seq, std::string>> expected_in_order_;
};

// The part of `run` that `frontier` covers, which may be none of it.
NumberedRun CoveredPart(NumberedRun run, const Frontier& frontier);

}  // namespace epochcast::core
