#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/btree_set.h"
#include "core/order/entry.h"
#include "core/storage/key_value.h"
#include "core/storage/records.h"

namespace epochcast::core {

// A row's key is its kind, and then its name.
enum class RowKind : char {
  kCursor = 'c',     // + name: CursorRow
  kDeletion = 'd',   // + a byte of a name's hash: NumberRecord, the index of the latest deletion of such a name
  kEraStarts = 'e',  // EraStarts
  kFence = 'f',      // + election: FenceRow
};

inline std::string RowKey(RowKind kind, std::string_view name = {}) {
  return std::string(1, static_cast<char>(kind)).append(name);
}

template <class Row>
std::optional<Row> ParseRow(std::string_view value) {
  Row row;
  return !value.empty() && ParseRecord(value, row) ? std::optional(row) : std::nullopt;
}

// The state on which the cluster agrees. Entries carry the rows that they change, whole, so a copy that is newer than
// its node's entries comes right as those catch up. Snapshots and backups take rows of every kind alike.
class AgreedTable {
 public:
  using Rows = std::map<std::string, std::string, std::less<>>;

  explicit AgreedTable(const KeyValueReader& store);

  void Apply(const internal::TableRow& row, Write& out);
  void Replace(const Rows& rows, Write& out);

  // Empty if there is no such row.
  std::string_view ValueOf(std::string_view key) const;
  template <class Row>
  std::optional<Row> Find(RowKind kind, std::string_view name = {}) const {
    return ParseRow<Row>(ValueOf(RowKey(kind, name)));
  }
  // Calls `visit(name, row)` for each row of a kind, by name.
  template <class Row, class Visit>
  void ForEach(RowKind kind, Visit visit) const {
    const std::string prefix = RowKey(kind);
    for (auto each = rows_.lower_bound(prefix); each != rows_.end() && each->first.starts_with(prefix); ++each) {
      if (Row row; ParseRecord(each->second, row)) visit(each->first.substr(1), row);
    }
  }

  // Whether some election's fence is the one that was raised at `index`.
  bool HasFence(Index index) const { return fences_.contains(index); }
  size_t count(RowKind kind) const;
  size_t bytes() const { return bytes_; }
  const Rows& rows() const { return rows_; }

 private:
  void Set(std::string_view key, std::string_view value);

  Rows rows_;
  absl::btree_set<Index> fences_;
  std::map<char, size_t> counts_;
  size_t bytes_ = 0;
};

// The index at which the fence in this row was raised, or 0 if it is no such row.
Index FenceIn(std::string_view key, std::string_view value);

}  // namespace epochcast::core
