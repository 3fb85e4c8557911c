#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>

#include "absl/container/btree_set.h"
#include "core/order/order_log.h"

namespace epochcast::core {

// Gives the verdicts on the batches of one entry, in its order: which fenced messages and commands are refused, and how
// the others change the agreed table. The leader runs it, and every other node only reads the outcome in the entry.
class Judge {
 public:
  // The log's tail changes no row.
  Judge(const OrderLog& log, internal::OrderEntry& entry) : log_(log), entry_(entry) {}

  // `first` is the index of the batch's first message. A batch of commands must come with its body.
  void Weigh(const internal::Batch& batch, Index first);
  void Refuse(Position first, uint64_t count, internal::Refusal refusal);
  // Adds the rows that have changed to the entry.
  void Finish();

  size_t changed_bytes() const { return changed_bytes_; }

 private:
  internal::Refusal Run(const internal::Command& command, Index index);
  internal::Refusal RaiseFence(const internal::Command& command, Index index);
  internal::Refusal SetCursor(const internal::Command& command, Index index);
  internal::Refusal SaveCursor(const internal::Command& command);
  internal::Refusal Delete(RowKind kind, const internal::Command& command, Index since, Index index);

  internal::Refusal CheckNewRow(RowKind kind, const internal::Command& command) const;
  internal::Refusal PutCursor(const std::string& name, internal::CursorRow row);
  bool HasFence(Index index) const;
  std::string_view ValueOf(const std::string& key) const;
  template <class Row>
  std::optional<Row> Find(RowKind kind, std::string_view name = {}) const;
  void Put(const std::string& key, std::string value);

  const OrderLog& log_;
  internal::OrderEntry& entry_;
  std::map<std::string, std::string> changed_;
  size_t changed_bytes_ = 0;
  absl::btree_set<Index> raised_, lowered_;
};

}  // namespace epochcast::core
