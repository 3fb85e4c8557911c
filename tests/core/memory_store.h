#pragma once

#include <map>
#include <memory>
#include <stdexcept>
#include <string>

#include "core/check.h"
#include "core/storage/key_value.h"

namespace epochcast::core {

// A store in a map. Copies share their values, so a snapshot is cheap.
class MemoryStore : public KeyValueReader {
 public:
  // Stands in for the node's exit.
  struct Damage : std::runtime_error {
    using runtime_error::runtime_error;
  };
  using Values = std::map<std::string, std::shared_ptr<const std::string>, std::less<>>;

  bool Get(std::string_view key, std::string& value) const override {
    const auto found = values_.find(key);
    if (found != values_.end()) value = *found->second;
    return found != values_.end();
  }

  void Scan(std::string_view prefix, std::string_view from, Visitor visit) const override {
    Check(from.starts_with(prefix), "a scan starts inside its prefix");
    for (auto next = values_.lower_bound(from); next != values_.end() && next->first.starts_with(prefix); ++next) {
      if (!visit(next->first, *next->second)) return;
    }
  }

  [[noreturn]] void Damaged(const std::string& what) const override { throw Damage(what); }

  void Apply(const Write& write) {
    for (const Mutation& mutation : write.mutations) {
      switch (mutation.kind) {
        case Mutation::Kind::kPut:
          values_[mutation.key] =
              mutation.shared_value ? mutation.shared_value : std::make_shared<const std::string>(mutation.own_value);
          break;
        case Mutation::Kind::kErase:
          values_.erase(mutation.key);
          break;
        case Mutation::Kind::kEraseRange:
          Check(mutation.key <= mutation.end_key, "a range does not run backwards");
          values_.erase(values_.lower_bound(mutation.key), values_.lower_bound(mutation.end_key));
          break;
      }
    }
  }

  const Values& values() const { return values_; }

 private:
  Values values_;
};

}  // namespace epochcast::core
