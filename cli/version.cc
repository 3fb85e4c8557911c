#include "cli/version.h"

#include <openssl/crypto.h>

#include "absl/strings/str_format.h"
#include "google/protobuf/stubs/common.h"
#include "grpcpp/grpcpp.h"
#include "rocksdb/version.h"

namespace epochcast::cli {

std::string VersionText() {
  constexpr int kProtobuf = GOOGLE_PROTOBUF_VERSION;
  return absl::StrFormat("epochcast %s\ngRPC %s, Protocol Buffers %d.%d.%d, RocksDB %s, OpenSSL %s\n",
                         EPOCHCAST_VERSION, grpc::Version(), kProtobuf / 1'000'000, kProtobuf / 1000 % 1000,
                         kProtobuf % 1000, rocksdb::GetRocksVersionAsString(), OpenSSL_version(OPENSSL_VERSION_STRING));
}

}  // namespace epochcast::cli
