#pragma once

#include <cstddef>
#include <deque>
#include <map>

#include "core/broadcast/logs/batch.h"
#include "core/storage/key_value.h"

namespace epochcast::core {

// The batches of every log: in the store, with the latest also in memory, where readers and peers share them.
class BatchStore {
 public:
  BatchStore(const KeyValueReader& store, size_t cache_bytes) : store_(store), cache_bytes_(cache_bytes) {}

  // Adds the batch and its publishers' index entries to `out`, which will be the write `id`.
  void Append(BatchPtr batch, WriteId id, Write& out);
  // Erases the batches of `origin` that end after `from` and through `through`.
  void Erase(OriginId origin, Seq from, Seq through, Write& out);
  // A batch can leave memory only once the store has it.
  void OnSynced(WriteId id);

  // The batch that holds `position`, which must be there. Unless it is in memory it comes without its body.
  BatchPtr Peek(Position position) const;
  BatchPtr WithBody(BatchPtr batch) const;
  // `id` is not below the latest synced write.
  void ForEachWrittenAfter(WriteId id, absl::FunctionRef<void(const internal::BatchHeader&)> visit) const;

 private:
  struct Cached {
    OriginId origin;
    WriteId written_in;
    size_t bytes;
    Seq last;
  };

  void Evict(OriginId origin, Seq through);

  const KeyValueReader& store_;
  const size_t cache_bytes_;
  std::map<OriginId, std::deque<BatchPtr>> tails_;
  std::deque<Cached> by_age_;
  size_t cached_bytes_ = 0;
};

}  // namespace epochcast::core
