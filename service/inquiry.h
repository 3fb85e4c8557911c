#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "epochcast/internal/peer.pb.h"
#include "service/dialler.h"
#include "service/event_loop.h"

namespace epochcast::service {

// Asks who is at a peer address, without making a link.
class Inquiry {
 public:
  using Answer = std::shared_ptr<absl::StatusOr<internal::Hello>>;

  Inquiry(EventLoop& loop, const Security& security) : loop_(loop), security_(security) {}

  // Fills `answer`, and then posts `done`. UNAVAILABLE means that nobody has answered yet, and FAILED_PRECONDITION that
  // what is there cannot be the node that `hello` is to. The address is the same in every call.
  void Ask(internal::Hello hello, const Address& address, const Answer& answer, EventLoop::Task done);

 private:
  EventLoop& loop_;
  const Security& security_;
  Dialler dialler_;
};

}  // namespace epochcast::service
