#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>

#include "core/limits.h"
#include "core/time.h"

namespace epochcast::service {

// Memory that the calls of one lane take turns at. While some wait, it ends the calls whose clients have stalled
// longest. It has no thread or clock of its own, so its host must call Review when it asks.
class MemoryPool {
 public:
  // Below this a request or a response is light. Light ones have a quarter of the pool to themselves, on top.
  static constexpr size_t kLightBytes = 64 * core::kKiB;

  // Calls wait in three lines, so that a crowd in one does not hold up the others.
  enum class Line { kLight, kUntried, kHeavy };
  static Line LineFor(size_t bytes) { return bytes < kLightBytes ? Line::kLight : Line::kHeavy; }

  // What a claim's bytes are for.
  enum class Use {
    kWork,         // The node will be done with them by itself.
    kPage,         // A page that the core may have. If it has none soon, the claim lapses.
    kRequest,      // A request that is being read. If none comes soon, the claim becomes kOpenRead.
    kOpenRead,     // A read that has no bytes set aside. gRPC can neither take it back, nor say how much has come.
    kRegularRead,  // The same, on a stream that keeps sending light requests. It is the last to be ended.
    kUnsent,       // What the client has yet to take.
  };

  class Host {
   public:
    virtual ~Host() = default;
    virtual core::Instant Now() = 0;
    virtual void ReviewAfter(core::Duration delay) = 0;
  };

  // A call. None of these may change a claim before it returns.
  class Holder {
   public:
    virtual ~Holder() = default;
    // Counts what the client's end of the connection has taken.
    virtual uint64_t BytesDelivered() = 0;
    virtual void Evict() = 0;
    // The call is evicted, but its bytes are stuck on a connection that does not move.
    virtual void Disconnect() = 0;
  };

  class Claim {
   public:
    Claim(MemoryPool& pool, Holder& holder) : pool_(pool), holder_(holder) {}
    Claim(const Claim&) = delete;
    ~Claim() { Release(); }

    // Gives up what it holds, and runs `granted` once it holds `bytes`. That may be before it returns.
    void Await(size_t bytes, Use use, Line line, std::function<void()> granted);
    // For bytes that are there already, whether or not the pool has room.
    void Hold(size_t bytes, Use use);
    // Also leaves the line.
    void Release();

    // It holds bytes for this use.
    bool holds(Use use) const { return list_ == &pool_.holders_[static_cast<size_t>(use)]; }

   private:
    friend class MemoryPool;
    void MoveTo(std::list<Claim*>& list);
    void Charge(size_t bytes);

    MemoryPool& pool_;
    Holder& holder_;
    std::list<Claim*> own_{this};  // Lends its one node to the list that the claim is in.
    const std::list<Claim*>::iterator node_ = own_.begin();
    std::list<Claim*>* list_ = &own_;
    core::Instant since_;
    size_t bytes_ = 0;
    bool light_ = false;

    size_t wanted_ = 0;
    Use use_ = Use::kWork;
    Line line_ = Line::kUntried;
    std::function<void()> granted_;

    uint64_t delivered_ = 0;
    core::Instant moved_at_ = core::kNever;
  };

  // A client has stalled once it has taken next to nothing for `patience`.
  MemoryPool(Host& host, size_t capacity, core::Duration patience)
      : host_(host), full_capacity_(capacity), capacity_(capacity), patience_(patience) {}

  void Review();
  // Makes do with this share of its capacity, while other things take the room. Light calls keep all of theirs.
  void ShrinkTo(double share);
  // Ends this share of the calls that hold memory which nobody counts, oldest first. False if there are only a few.
  bool Shed(double share);
  // Whether these bytes more would be far beyond what the pool is meant to hold.
  bool WouldOverflow(size_t bytes) const { return used_ + bytes > capacity_ + full_capacity_ / 2; }

  // It has calls enough to make the process grow quickly.
  bool crowded() const;
  size_t waiting() const { return lines_[0].size() + lines_[1].size() + lines_[2].size(); }

 private:
  using Claims = std::list<Claim*>;

  Claims& Holders(Use use) { return holders_[static_cast<size_t>(use)]; }
  Claims& Waiting(Line line) { return lines_[static_cast<size_t>(line)]; }
  bool pressed() const { return waiting() > 0 || used_ > capacity_; }
  bool Fits(const Claim& claim);
  void Grant(Claim& claim);
  bool GrantInTurn();
  void Lapse(core::Instant now);
  void EvictStalled(core::Instant now);
  bool StandsStill(Claim& claim, core::Instant now) const;
  void Evict(Claim& claim);
  void ReviewWithin(core::Duration delay);

  static constexpr core::Duration kLongestRequestWait = std::chrono::milliseconds(500);

  Host& host_;
  const size_t full_capacity_;
  size_t capacity_;
  const core::Duration patience_;
  // Each is in the order of its claims' `since_`.
  std::array<Claims, 3> lines_;
  std::array<Claims, 6> holders_;
  Claims evicted_;

  size_t used_ = 0;
  size_t light_used_ = 0;
  size_t wanted_ = 0;
  Line next_line_ = Line::kUntried;
  core::Duration request_wait_ = kLongestRequestWait;
  core::Instant review_at_ = core::kNever;
  core::Instant next_look_ = core::kLongAgo;
};

}  // namespace epochcast::service
