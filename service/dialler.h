#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "service/resolver.h"
#include "service/security.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace epochcast::service {

// Makes connections to one peer address, whose name may stand for several.
class Dialler {
 public:
  // Nothing while the name is being looked up for the first time.
  using Channel = std::optional<absl::StatusOr<std::shared_ptr<grpc::Channel>>>;

  Channel NewChannel(const Address& address, const Security& security);
  void TryAnotherNext() { ++choice_; }

 private:
  Resolver resolver_;
  size_t choice_ = 0;
};

// What the other end or gRPC said, as one printable line.
std::string Summary(const absl::Status& status);
// The same for a dial, with what would help.
std::string ExplainFailedDial(const absl::Status& status);

}  // namespace epochcast::service
