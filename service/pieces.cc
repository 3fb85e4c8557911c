#include "service/pieces.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/limits.h"
#include "epochcast/internal/peer_service.pb.h"

namespace epochcast::service {
namespace {

constexpr uint8_t TagOf(int field) { return static_cast<uint8_t>(field << 3 | 2); }

constexpr uint8_t kPieceTag = TagOf(internal::ReplicateFrame::kPieceFieldNumber);
constexpr uint8_t kLastPieceTag = TagOf(internal::ReplicateFrame::kLastPieceFieldNumber);
// The tag, and a length that is always written in three bytes.
constexpr size_t kHeaderBytes = 4;
static_assert(kPieceBytes < size_t{1} << 21);

grpc::Slice Header(size_t length, bool last) {
  const std::array<uint8_t, kHeaderBytes> header = {
      last ? kLastPieceTag : kPieceTag, static_cast<uint8_t>(length | 0x80), static_cast<uint8_t>(length >> 7 | 0x80),
      static_cast<uint8_t>(length >> 14)};
  return {header.data(), header.size()};
}

std::vector<grpc::Slice> SlicesOf(const grpc::ByteBuffer& frame) {
  std::vector<grpc::Slice> slices;
  if (!frame.Dump(&slices).ok()) return {};
  std::erase_if(slices, [](const grpc::Slice& slice) { return slice.size() == 0; });
  return slices;
}

}  // namespace

std::vector<grpc::ByteBuffer> CutIntoPieces(const grpc::ByteBuffer& frame) {
  const std::vector<grpc::Slice> slices = SlicesOf(frame);
  auto slice = slices.begin();
  size_t offset = 0;
  std::vector<grpc::ByteBuffer> pieces;
  for (size_t left = frame.Length(); left > 0;) {
    // A short rest, as a batch's header leaves, is not worth a piece of its own.
    const size_t length = left <= kPieceBytes + kPieceBytes / 8 ? left : kPieceBytes;
    left -= length;
    std::vector<grpc::Slice> parts = {Header(length, /*last=*/left == 0)};
    for (size_t missing = length; missing > 0;) {
      const size_t taken = std::min(missing, slice->size() - offset);
      parts.push_back(slice->sub(offset, offset + taken));
      missing -= taken;
      offset += taken;
      if (offset == slice->size()) {
        ++slice;
        offset = 0;
      }
    }
    pieces.emplace_back(parts.data(), parts.size());
  }
  return pieces;
}

PieceJoiner::Result PieceJoiner::Add(grpc::ByteBuffer& frame) {
  const std::vector<grpc::Slice> slices = SlicesOf(frame);
  const uint8_t tag = slices.empty() ? 0 : *slices.front().begin();
  if (tag != kPieceTag && tag != kLastPieceTag) return bytes_ == 0 ? Result::kWhole : Result::kMalformed;
  bytes_ += frame.Length();
  if (frame.Length() <= kHeaderBytes || bytes_ > core::kMaxPeerMessageBytes) return Result::kMalformed;

  size_t header_left = kHeaderBytes;
  for (const grpc::Slice& slice : slices) {
    const size_t skipped = std::min(header_left, slice.size());
    header_left -= skipped;
    if (skipped < slice.size()) slices_.push_back(slice.sub(skipped, slice.size()));
  }
  if (tag == kPieceTag) return Result::kUnfinished;
  frame = grpc::ByteBuffer(slices_.data(), slices_.size());
  *this = {};
  return Result::kWhole;
}

}  // namespace epochcast::service
