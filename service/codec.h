#pragma once

#include "core/broadcast/calls.h"
#include "epochcast/internal/control.pb.h"
#include "grpcpp/support/byte_buffer.h"

// Between messages and gRPC's frames. Calls parse their own, since to a typed stream a malformed one looks like the
// end.
namespace epochcast::service {

grpc::ByteBuffer Encode(const google::protobuf::MessageLite& message);
bool Decode(grpc::ByteBuffer& frame, google::protobuf::MessageLite& message);

// A ControlFrame.
grpc::ByteBuffer EncodePeerFrame(internal::Heartbeat heartbeat);
// A ReplicateFrame, which shares the batches' large bodies rather than copy them.
grpc::ByteBuffer EncodePeerFrame(const core::OutgoingReplication& outgoing);

}  // namespace epochcast::service
