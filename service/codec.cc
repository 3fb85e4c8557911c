#include "service/codec.h"

#include <tuple>
#include <vector>

#include "core/limits.h"
#include "epochcast/internal/peer_service.pb.h"
#include "google/protobuf/io/coded_stream.h"
#include "grpcpp/support/proto_buffer_reader.h"

namespace epochcast::service {
namespace {

using google::protobuf::io::CodedOutputStream;

// Below this, a copy costs less than a slice of its own.
constexpr size_t kSharedBodyBytes = 4 * core::kKiB;

// Every field here has a number below 16, and so a tag of one byte.
size_t FieldBytes(size_t length) { return 1 + CodedOutputStream::VarintSize64(length) + length; }

void AppendFieldStart(int number, size_t length, std::string& out) {
  constexpr int kLengthDelimited = 2;
  uint8_t varint[10];
  out.push_back(static_cast<char>(number << 3 | kLengthDelimited));
  out.append(reinterpret_cast<const char*>(varint), CodedOutputStream::WriteVarint64ToArray(length, varint) - varint);
}

size_t BatchBytes(const internal::Batch& batch) {
  return FieldBytes(batch.header().ByteSizeLong()) + FieldBytes(batch.body().size());
}

grpc::Slice ShareBody(const core::BatchPtr& batch) {
  return {const_cast<char*>(batch->body().data()), batch->body().size(),
          [](void* owner) { delete static_cast<core::BatchPtr*>(owner); }, new core::BatchPtr(batch)};
}

}  // namespace

grpc::ByteBuffer Encode(const google::protobuf::MessageLite& message) {
  grpc::Slice slice(message.ByteSizeLong());
  std::ignore = message.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
  return {&slice, 1};
}

bool Decode(grpc::ByteBuffer& frame, google::protobuf::MessageLite& message) {
  if (!frame.Valid()) return false;
  grpc::ProtoBufferReader reader(&frame);
  return reader.status().ok() && message.ParseFromZeroCopyStream(&reader);
}

grpc::ByteBuffer EncodePeerFrame(internal::Heartbeat heartbeat) {
  internal::ControlFrame frame;
  *frame.mutable_message() = std::move(heartbeat);
  return Encode(frame);
}

grpc::ByteBuffer EncodePeerFrame(const core::OutgoingReplication& outgoing) {
  size_t length = outgoing.message.ByteSizeLong();
  for (const core::BatchPtr& batch : outgoing.batches) length += FieldBytes(BatchBytes(*batch));

  std::vector<grpc::Slice> slices;
  std::string copied;
  AppendFieldStart(internal::ReplicateFrame::kMessageFieldNumber, length, copied);
  std::ignore = outgoing.message.AppendToString(&copied);
  for (const core::BatchPtr& batch : outgoing.batches) {
    AppendFieldStart(internal::Replication::kBatchesFieldNumber, BatchBytes(*batch), copied);
    AppendFieldStart(internal::Batch::kHeaderFieldNumber, batch->header().ByteSizeLong(), copied);
    std::ignore = batch->header().AppendToString(&copied);
    AppendFieldStart(internal::Batch::kBodyFieldNumber, batch->body().size(), copied);
    if (batch->body().size() < kSharedBodyBytes) {
      copied.append(batch->body());
    } else {
      slices.emplace_back(std::exchange(copied, {}));
      slices.push_back(ShareBody(batch));
    }
  }
  if (!copied.empty()) slices.emplace_back(copied);
  return {slices.data(), slices.size()};
}

}  // namespace epochcast::service
