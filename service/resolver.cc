#include "service/resolver.h"

#include <chrono>
#include <mutex>
#include <thread>
#include <utility>

namespace epochcast::service {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kFreshFor(200);

}  // namespace

struct Resolver::State {
  Address address;
  std::mutex mutex;
  std::optional<absl::StatusOr<std::vector<Address>>> answer;
  Clock::time_point next_look_up;
};

Resolver::Resolver() : state_(std::make_shared<State>()) {}

std::optional<absl::StatusOr<std::vector<Address>>> Resolver::Latest(const Address& address) {
  if (address.numeric()) return std::vector{address};
  if (state_->address != address) (state_ = std::make_shared<State>())->address = address;

  const std::lock_guard lock(state_->mutex);
  if (Clock::now() < state_->next_look_up) return state_->answer;
  state_->next_look_up = Clock::time_point::max();
  // A look-up cannot be interrupted, so nobody waits for its thread.
  std::thread([state = state_] {
    absl::StatusOr<std::vector<Address>> answer = LookUp(state->address);
    const std::lock_guard answered(state->mutex);
    const bool has_addresses = state->answer && state->answer->ok();
    if (!has_addresses || !absl::IsUnavailable(answer.status())) state->answer = std::move(answer);
    state->next_look_up = Clock::now() + kFreshFor;
  }).detach();
  return state_->answer;
}

}  // namespace epochcast::service
