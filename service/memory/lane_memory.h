#pragma once

#include <string>

#include "absl/container/flat_hash_set.h"
#include "service/event_loop.h"
#include "service/memory/budget.h"
#include "service/memory/pool.h"

namespace epochcast::service {

// The pools of one lane, run by its loop. The lanes share none, so leases never wait behind payloads.
class LaneMemory final : MemoryPool::Host {
 public:
  // A backup holds a record, the chunk that it is cut into, and that chunk's frame.
  static constexpr size_t kBackupBytes = 12 * core::kMiB;

  LaneMemory(MemoryBudget& budget, EventLoop& loop);

  // From now on, ends calls of this lane whenever the process grows too large.
  void Guard();

  // The size of a request is not known before it is read, so a new call is judged by the last on its connection.
  MemoryPool::Line LineOf(const std::string& connection) const;
  void NoteRequest(const std::string& connection, size_t bytes);

  size_t waiting() const { return requests.waiting() + responses.waiting() + backups.waiting(); }

  MemoryPool requests;
  MemoryPool responses;
  MemoryPool backups;

 private:
  core::Instant Now() override;
  void ReviewAfter(core::Duration delay) override;

  MemoryBudget& budget_;
  EventLoop& loop_;
  absl::flat_hash_set<std::string> light_connections_;
};

}  // namespace epochcast::service
