#pragma once

#include <cstddef>
#include <vector>

#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/slice.h"

// gRPC shows nothing of a frame until all of it has come, so on a slow link a large one looks like silence. It
// therefore travels between peers in pieces, each of which is a sign of life. No payload is copied.
namespace epochcast::service {

// A link of 4 Mbit/s carries this in about half of the default lease.
inline constexpr size_t kPieceBytes = size_t{128} << 10;

// ReplicateFrames that hold only a `piece`, and then one with the `last_piece`.
std::vector<grpc::ByteBuffer> CutIntoPieces(const grpc::ByteBuffer& frame);

// Puts the frames of one link together again.
class PieceJoiner {
 public:
  enum class Result { kWhole, kUnfinished, kMalformed };

  // With kWhole, `frame` is what was sent: either as it came, or made of all its pieces.
  Result Add(grpc::ByteBuffer& frame);

 private:
  std::vector<grpc::Slice> slices_;
  size_t bytes_ = 0;
};

}  // namespace epochcast::service
