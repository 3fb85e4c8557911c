#include "service/memory/request_cost.h"

#include "absl/strings/str_cat.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/io/coded_stream.h"
#include "grpcpp/support/proto_buffer_reader.h"

namespace epochcast::service {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::io::CodedInputStream;

constexpr size_t kMostMessages = 65'536;
constexpr size_t kMostFields = 262'144;
constexpr size_t kMessageBytes = 384;
constexpr size_t kFieldBytes = 8;

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

struct Parts {
  bool too_many() const { return messages > kMostMessages || fields > kMostFields; }

  size_t messages = 0;
  size_t fields = 0;
};

// Stops at whatever is malformed. No request's type contains itself, so the depth is that of the .proto files.
bool Count(CodedInputStream& input, const Descriptor& type, Parts& parts) {
  for (uint32_t tag = input.ReadTag(); tag != 0 && !parts.too_many(); tag = input.ReadTag()) {
    ++parts.fields;
    const uint32_t wire_type = tag & 7;
    uint64_t number = 0;
    int length = wire_type == kFixed64 ? 8 : wire_type == kFixed32 ? 4 : 0;
    if (wire_type == kVarint && !input.ReadVarint64(&number)) return false;
    if (wire_type == kDelimited && !input.ReadVarintSizeAsInt(&length)) return false;

    const auto* field = wire_type == kDelimited ? type.FindFieldByNumber(static_cast<int>(tag >> 3)) : nullptr;
    if (field == nullptr || field->message_type() == nullptr) {
      if (!input.Skip(length)) return false;
      continue;
    }
    ++parts.messages;
    const CodedInputStream::Limit outer = input.PushLimit(length);
    if (!Count(input, *field->message_type(), parts)) return false;
    input.PopLimit(outer);
  }
  return true;
}

}  // namespace

absl::StatusOr<size_t> CostOfRequest(grpc::ByteBuffer& frame, const Descriptor& type) {
  if (!frame.Valid()) return 0;
  Parts parts;
  grpc::ProtoBufferReader reader(&frame);
  CodedInputStream input(&reader);
  Count(input, type, parts);
  if (!parts.too_many()) return frame.Length() + parts.messages * kMessageBytes + parts.fields * kFieldBytes;
  return absl::InvalidArgumentError(absl::StrCat("the request has too many parts; the limit is ", kMostMessages,
                                                 " nested messages, such as publications, and ", kMostFields,
                                                 " fields, such as payloads. Send it in several"));
}

}  // namespace epochcast::service
