#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/ids.h"

namespace epochcast::core {

// An ordered map that holds at least every write reported as synced. A damaged one stops the node, so reads cannot
// fail.
class KeyValueReader {
 public:
  // Returns whether to go on.
  using Visitor = absl::FunctionRef<bool(std::string_view key, std::string_view value)>;

  virtual ~KeyValueReader() = default;

  virtual bool Get(std::string_view key, std::string& value) const = 0;

  // Visits the keys that begin with `prefix` and are not below `from`, in order. `from` begins with `prefix`.
  virtual void Scan(std::string_view prefix, std::string_view from, Visitor visit) const = 0;

  // Stops the node, because a record is missing or wrong.
  [[noreturn]] virtual void Damaged(const std::string& what) const = 0;
};

struct Mutation {
  enum class Kind { kPut, kErase, kEraseRange };

  std::string_view value() const { return shared_value ? *shared_value : own_value; }

  Kind kind = Kind::kPut;
  std::string key;
  std::string end_key;  // Of a range, and not in it.
  std::string own_value;
  std::shared_ptr<const std::string> shared_value;  // Spares a batch's body a copy.
};

// Mutations that take effect in order, and all or not at all. A lane's writes are synced in the order of their ids.
struct Write {
  void Put(std::string key, std::string value) {
    mutations.push_back({.key = std::move(key), .own_value = std::move(value)});
  }
  void Put(std::string key, std::shared_ptr<const std::string> value) {
    mutations.push_back({.key = std::move(key), .shared_value = std::move(value)});
  }
  void Erase(std::string key) { mutations.push_back({.kind = Mutation::Kind::kErase, .key = std::move(key)}); }
  void EraseRange(std::string from, std::string to) {
    mutations.push_back({.kind = Mutation::Kind::kEraseRange, .key = std::move(from), .end_key = std::move(to)});
  }
  bool empty() const { return mutations.empty(); }

  WriteId id;
  std::vector<Mutation> mutations;
};

}  // namespace epochcast::core
