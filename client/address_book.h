#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/endpoint.h"

namespace epochcast::client {

// The addresses that one endpoint stands for. It asks the system's resolver, as other programs do and gRPC does not, on
// a thread of its own, so a slow name server holds up no call to another endpoint. Any thread may use it.
class AddressBook {
 public:
  // Starts the first look-up.
  explicit AddressBook(Endpoint endpoint);

  // Gives the first look-up a moment, counted from its start, so that endpoints are tried in their order.
  void AwaitFirstLookUp() const;
  // The gRPC target for a new connection: the addresses last found, each time starting at the next one. It also starts
  // another look-up, for later connections. UNAVAILABLE says why there is no address.
  absl::StatusOr<std::string> NextTarget();

 private:
  struct State;
  // A look-up cannot be cancelled, so its thread shares this.
  std::shared_ptr<State> state_;
};

}  // namespace epochcast::client
