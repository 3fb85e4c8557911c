#include "client/logic/pulse.h"

namespace epochcast::client {
namespace {

constexpr int kTicksPerProbe = 2;
constexpr int kMostSilentTicks = 4;
// More than probes and idle streams move in a tick.
constexpr uint64_t kBulkBytes = 4096;

}  // namespace

Pulse::Verdict Pulse::OnTick(bool probe_unanswered, const std::function<Traffic()>& measure) {
  Verdict verdict;
  bool alive = !probe_unanswered;
  if (++ticks_since_probe_ == 1 && alive) traffic_.reset();
  if (traffic_ || probe_unanswered) {
    const Traffic now = measure();
    const Traffic before = traffic_.value_or(now);
    // A frozen node's kernel acknowledges too, but either at once or, when it is full, not at all.
    const bool sending = now.backlog && now.acknowledged >= before.acknowledged + kBulkBytes;
    verdict.in_transit = sending || now.received >= before.received + kBulkBytes;
    alive |= sending || now.received > before.received;
    traffic_ = now;
  }
  silent_ticks_ = alive ? 0 : silent_ticks_ + 1;
  verdict.dead = silent_ticks_ >= kMostSilentTicks;
  verdict.send_probe = !probe_unanswered && ticks_since_probe_ >= kTicksPerProbe;
  if (verdict.send_probe) ticks_since_probe_ = 0;
  return verdict;
}

}  // namespace epochcast::client
