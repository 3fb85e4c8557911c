#include "persistence/reclaimer.h"

#include <pthread.h>

#include <algorithm>
#include <chrono>

#include "core/limits.h"
#include "core/storage/keys.h"
#include "epochcast/internal/records.pb.h"

namespace epochcast::persistence {
namespace {

namespace keys = core::keys;

// A round rewrites whole tables however little was erased. So a rest follows each, which only new data cuts short.
constexpr std::chrono::seconds kShortestRest(1);
constexpr int kRestPerWork = 20;
constexpr size_t kBytesThatEndRest = 64 * core::kMiB;

}  // namespace

Reclaimer::Reclaimer(Database& database) : database_(database), thread_([this] { Run(); }) {}

Reclaimer::~Reclaimer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  database_.CancelCompactions();
  thread_.join();
}

void Reclaimer::OnCommitted(std::span<const core::Write> writes) {
  const std::lock_guard lock(mutex_);
  const bool was_idle = erased_.empty();
  for (const core::Write& write : writes) {
    for (const core::Mutation& mutation : write.mutations) {
      written_bytes_ += mutation.value().size();
      if (mutation.kind == core::Mutation::Kind::kEraseRange) Add({mutation.key, mutation.end_key});
    }
  }
  if (!erased_.empty() && (was_idle || written_bytes_ >= kBytesThatEndRest)) wake_.notify_one();
}

void Reclaimer::Add(Range range) {
  if (range.from >= range.to) return;
  std::erase_if(erased_, [&](const Range& other) {
    if (other.to < range.from || range.to < other.from) return false;
    range = {std::min(range.from, other.from), std::max(range.to, other.to)};
    return true;
  });
  erased_.push_back(std::move(range));
}

void Reclaimer::AddLeftovers() {
  if (!database_.has_uncompacted_erasures()) return;
  const std::string logs = keys::Of(keys::Kind::kLog);
  database_.Scan(logs, logs, [this](std::string_view key, std::string_view value) {
    internal::LogRecord log;
    if (!log.ParseFromArray(value.data(), static_cast<int>(value.size())) || log.base().seq() == 0) return true;
    const core::OriginId origin(keys::NumberIn(key));
    const std::lock_guard lock(mutex_);
    for (const keys::Kind kind : {keys::Kind::kHeader, keys::Kind::kBody}) {
      Add({keys::Of(kind, origin, core::Seq()), keys::Of(kind, origin, core::Seq(log.base().seq() + 1))});
    }
    return true;
  });
}

void Reclaimer::Run() {
  using Clock = std::chrono::steady_clock;
  pthread_setname_np(pthread_self(), "reclaim");
  AddLeftovers();
  std::unique_lock lock(mutex_);
  while (true) {
    wake_.wait(lock, [this] { return stopping_ || !erased_.empty(); });
    if (stopping_) return;
    const std::vector<Range> round = std::exchange(erased_, {});
    written_bytes_ = 0;

    lock.unlock();
    const Clock::time_point began = Clock::now();
    for (const Range& range : round) database_.Compact(range.from, range.to);
    const auto rest = std::max<Clock::duration>(kShortestRest, (Clock::now() - began) * kRestPerWork);
    lock.lock();
    wake_.wait_for(lock, rest, [this] { return stopping_ || written_bytes_ >= kBytesThatEndRest; });
  }
}

}  // namespace epochcast::persistence
