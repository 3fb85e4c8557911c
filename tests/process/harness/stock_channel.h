#pragma once

#include <memory>
#include <string>

#include "epochcast/client_options.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "tests/process/harness/files.h"

namespace epochcast::process {

// A plain gRPC channel, for what the client library would hide or refuse to do. A CA alone means TLS with no
// certificate.
inline std::shared_ptr<grpc::Channel> StockChannel(const std::string& endpoint, const TlsFiles& tls,
                                                   grpc::ChannelArguments arguments = {}) {
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  const auto credentials = tls.empty()
                               ? grpc::InsecureChannelCredentials()
                               : grpc::SslCredentials({ReadFile(tls.ca), ReadFile(tls.key), ReadFile(tls.cert)});
  return grpc::CreateCustomChannel("ipv4:" + endpoint, credentials, arguments);
}

}  // namespace epochcast::process
