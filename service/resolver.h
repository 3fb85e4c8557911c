#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "service/address.h"

namespace epochcast::service {

// Looks one name up as other programs do, with the system's own resolver, however long that takes. gRPC's asks the
// name servers in its own way, and in 1.51 waits for them even for a name that the hosts file has.
class Resolver {
 public:
  Resolver();

  // The latest answer, as numeric addresses, or nothing before the first. It never waits: a thread of its own looks
  // the name up again. While the name servers fail, the last addresses stand.
  std::optional<absl::StatusOr<std::vector<Address>>> Latest(const Address& address);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace epochcast::service
