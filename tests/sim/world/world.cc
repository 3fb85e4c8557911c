#include "tests/sim/world/world.h"

#include <algorithm>
#include <iomanip>
#include <iostream>

namespace epochcast::sim {

void World::At(Time time, std::function<void()> event) {
  if (free_slots_.empty()) {
    free_slots_.push_back(slots_.size());
    slots_.emplace_back();
  }
  const size_t slot = free_slots_.back();
  free_slots_.pop_back();
  slots_[slot] = std::move(event);
  heap_.push_back({std::max(time, now_), ++scheduled_, slot});
  std::push_heap(heap_.begin(), heap_.end(), std::greater());
}

void World::RunFor(Duration span) {
  RunUntil([] { return false; }, span);
}

bool World::RunUntil(absl::FunctionRef<bool()> done, Duration limit) {
  const Time deadline = now_ + limit;
  while (failure_.empty()) {
    if (done()) return true;
    if (heap_.empty() || heap_.front().time > deadline) {
      now_ = deadline;
      break;
    }
    std::pop_heap(heap_.begin(), heap_.end(), std::greater());
    const Entry next = heap_.back();
    heap_.pop_back();
    const std::function<void()> event = std::move(slots_[next.slot]);
    free_slots_.push_back(next.slot);
    now_ = next.time;
    fingerprint_ = fingerprint_ * 0x100000001b3 + now_.count();
    event();
  }
  return false;
}

void World::Fail(const std::string& why) {
  if (!failure_.empty()) return;
  failure_ = why;
  Trace("FAILED", why);
}

std::ostream& World::BeginLine(std::string_view who) const {
  return std::cout << std::fixed << std::setprecision(6) << std::right << std::setw(10)
                   << std::chrono::duration<double>(now_).count() << "  " << std::left << std::setw(12) << who << ' ';
}

void Timer::Set(Time deadline) {
  deadline_ = deadline == Time::max() ? deadline : std::max(deadline, world_.now());
  // Most deadlines only move later, and the event that is already there then sets the next.
  if (deadline_ >= next_event_) return;
  next_event_ = deadline_;
  world_.At(next_event_, [this] {
    if (world_.now() != next_event_) return;
    next_event_ = Time::max();
    if (world_.now() < deadline_) return Set(deadline_);
    deadline_ = Time::max();
    fire_();
  });
}

}  // namespace epochcast::sim
