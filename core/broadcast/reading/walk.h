#pragma once

#include <cstddef>
#include <optional>
#include <utility>

#include "core/broadcast/logs/replay.h"
#include "core/broadcast/reading/locator.h"

namespace epochcast::core {

// Takes a reader from batch to batch, and keeps its cursor. It follows the order as far as that is decided, and a
// causal reader may then go on by dependencies alone. It passes over what the reader already covers, and what no
// subscriber sees.
class Walk {
 public:
  struct Stop {
    BatchPtr batch;  // Perhaps without its body, and perhaps begun.
    OrderMark mark;  // Of its first unread message. Its index is 0 within the cut, and beyond the order.
    Seq first;
  };
  using Filter = absl::FunctionRef<bool(const internal::BatchHeader&)>;

  Walk(const Logs& logs, const DecidedLog& decided, Place place)
      : logs_(logs),
        decided_(decided),
        cursor_(std::move(place.cursor)),
        walked_(place.walked),
        replay_(logs, std::move(place.at)) {}

  // A stop stays next until it is passed. Nothing means the end of the order, or that `steps` has reached `budget`.
  std::optional<Stop> NextInOrder(size_t& steps, size_t budget);
  // At the end of the order: a delivered batch that is `admitted`.
  std::optional<Stop> NextBeyondOrder(Filter admitted);
  // Passes the messages of the stop through `through`.
  void Pass(const Stop& stop, Seq through);
  // The reader has come to its first message.
  void StopSeeking();
  // Call it before the node does anything else.
  void Rest();

  const Cursor& cursor() const { return cursor_; }
  Index walked() const { return walked_; }
  bool at_end_of_order() const { return walked_ == decided_.end().index; }
  const Frontier& at() const { return replay_.at(); }
  // All of the cut, while the reader is in it.
  const Frontier& cut() const { return cut_; }

 private:
  std::optional<Stop> NextInCut();
  std::optional<Stop> NextInSteps();
  std::optional<Stop> NextOfReplay(const Frontier& limit, Filter admitted);
  void PassInOrder(Position through, Index index);

  const Logs& logs_;
  const DecidedLog& decided_;
  Cursor cursor_;
  Index walked_;
  Replay replay_;
  bool aimed_ = false;
  EntryPtr entry_;
  Frontier cut_;
};

}  // namespace epochcast::core
