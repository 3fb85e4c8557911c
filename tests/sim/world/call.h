#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "core/calls.h"
#include "tests/sim/world/world.h"

namespace epochcast::sim {

// A stream between a client and one run of a lane. Each direction is in order.
template <class Core>
class Call : public std::enable_shared_from_this<Call<Core>> {
 public:
  using Request = typename Core::Request;
  using Indication = typename Core::Indication;
  using Listener = std::function<void(Indication&)>;

  Call(World& world, std::function<void(Request)> to_node, Listener to_client)
      : world_(world), to_node_(std::move(to_node)), to_client_(std::move(to_client)) {}

  void Send(Request request) {
    if (broken_) return;
    world_.At(Arrival(last_request_), [self = this->shared_from_this(), request = std::move(request)]() mutable {
      self->to_node_(std::move(request));
    });
  }

  // The client hears no more. What it has sent still arrives.
  void Abandon() {
    listening_ = false;
    Send(core::Close{});
  }

  void Answer(Indication indication) {
    if (broken_) return;
    world_.At(Arrival(last_answer_), [self = this->shared_from_this(), indication = std::move(indication)]() mutable {
      if (!self->listening_) return;
      self->listening_ = !std::holds_alternative<core::Ended>(indication);
      self->to_client_(indication);
    });
  }

  // Nothing moves for this long.
  void Stall(Duration span) {
    last_request_ = last_answer_ = std::max({last_request_, last_answer_, world_.now() + span});
  }

  // Nothing more gets through, and each side notices within `patience`.
  void Break(Duration patience) {
    last_request_ = std::max(last_request_, world_.now() + world_.random().Spread(50us, patience));
    last_answer_ = std::max(last_answer_, world_.now() + world_.random().Spread(50us, patience));
    Send(core::Close{});
    Answer(core::Ended{absl::UnavailableError("the connection broke")});
    broken_ = true;
  }

 private:
  Time Arrival(Time& last) { return last = std::max(last, world_.now() + world_.random().Between(20us, 500us)); }

  World& world_;
  std::function<void(Request)> to_node_;
  Listener to_client_;
  bool listening_ = true;
  bool broken_ = false;
  Time last_request_{};
  Time last_answer_{};
};

}  // namespace epochcast::sim
