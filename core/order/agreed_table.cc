#include "core/order/agreed_table.h"

namespace epochcast::core {

using keys::Kind;

Index FenceIn(std::string_view key, std::string_view value) {
  internal::FenceRow row;
  return key.starts_with(static_cast<char>(RowKind::kFence)) && ParseRecord(value, row) ? Index(row.index()) : Index();
}

AgreedTable::AgreedTable(const KeyValueReader& store) {
  const std::string prefix = keys::Of(Kind::kRow);
  store.Scan(prefix, prefix, [&](std::string_view key, std::string_view value) {
    Set(key.substr(prefix.size()), value);
    return true;
  });
}

void AgreedTable::Apply(const internal::TableRow& row, Write& out) {
  Set(row.key(), row.value());
  std::string key = keys::Of(Kind::kRow, row.key());
  row.value().empty() ? out.Erase(std::move(key)) : out.Put(std::move(key), row.value());
}

void AgreedTable::Replace(const Rows& rows, Write& out) {
  out.EraseRange(keys::Of(Kind::kRow), keys::Past(Kind::kRow));
  while (!rows_.empty()) Set(std::string(rows_.begin()->first), {});
  for (const auto& [key, value] : rows) {
    Set(key, value);
    out.Put(keys::Of(Kind::kRow, key), value);
  }
}

void AgreedTable::Set(std::string_view key, std::string_view value) {
  if (key.empty()) return;
  if (const auto old = rows_.find(key); old != rows_.end()) {
    fences_.erase(FenceIn(key, old->second));
    --counts_[key.front()];
    bytes_ -= key.size() + old->second.size();
    rows_.erase(old);
  }
  if (value.empty()) return;
  rows_.emplace(key, value);
  if (const Index fence = FenceIn(key, value)) fences_.insert(fence);
  ++counts_[key.front()];
  bytes_ += key.size() + value.size();
}

std::string_view AgreedTable::ValueOf(std::string_view key) const {
  const auto found = rows_.find(key);
  return found == rows_.end() ? std::string_view() : found->second;
}

size_t AgreedTable::count(RowKind kind) const {
  const auto found = counts_.find(static_cast<char>(kind));
  return found == counts_.end() ? 0 : found->second;
}

}  // namespace epochcast::core
