#pragma once

#include <cstddef>

#include "absl/status/statusor.h"

namespace google::protobuf {
class Descriptor;
}  // namespace google::protobuf
namespace grpc {
class ByteBuffer;
}  // namespace grpc

namespace epochcast::service {

// About how much memory a request of this type takes once it is parsed, found without parsing it. Two bytes on the
// wire can take hundreds, so one with too many parts is INVALID_ARGUMENT. Whether it is well formed is not checked.
absl::StatusOr<size_t> CostOfRequest(grpc::ByteBuffer& frame, const google::protobuf::Descriptor& type);

}  // namespace epochcast::service
