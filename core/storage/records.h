#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/storage/key_value.h"
#include "core/storage/keys.h"
#include "core/text.h"
#include "epochcast/internal/records.pb.h"

// Reads and writes the store's values as records. One that does not parse is damage.
namespace epochcast::core {

template <class Record>
bool ParseRecord(std::string_view value, Record& record) {
  return record.ParseFromArray(value.data(), static_cast<int>(value.size()));
}

template <class Record>
Record Decode(const KeyValueReader& store, std::string_view key, std::string_view value) {
  Record record;
  if (!ParseRecord(value, record)) store.Damaged("the record " + Quote(key) + " does not parse");
  return record;
}

// An absent record is an empty one.
template <class Record>
Record Load(const KeyValueReader& store, const std::string& key) {
  std::string value;
  return store.Get(key, value) ? Decode<Record>(store, key, value) : Record();
}

// Calls `visit(key, record)` for each record of a kind.
template <class Record, class Visit>
void LoadEach(const KeyValueReader& store, keys::Kind kind, Visit visit) {
  const std::string prefix = keys::Of(kind);
  store.Scan(prefix, prefix, [&](std::string_view key, std::string_view value) {
    visit(key, Decode<Record>(store, key, value));
    return true;
  });
}

// The first record under `prefix` whose key is not below `from`.
template <class Record>
std::optional<Record> LoadFirst(const KeyValueReader& store, const std::string& prefix, const std::string& from) {
  std::optional<Record> first;
  store.Scan(prefix, from, [&](std::string_view key, std::string_view value) {
    first = Decode<Record>(store, key, value);
    return false;
  });
  return first;
}

inline uint64_t LoadNumber(const KeyValueReader& store, keys::Kind kind) {
  return Load<internal::NumberRecord>(store, keys::Of(kind)).value();
}

inline void PutNumber(keys::Kind kind, uint64_t number, Write& out) {
  internal::NumberRecord record;
  record.set_value(number);
  out.Put(keys::Of(kind), record.SerializeAsString());
}

}  // namespace epochcast::core
