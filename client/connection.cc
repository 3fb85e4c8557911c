#include "client/connection.h"

#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"

namespace epochcast::client {
namespace {

constexpr int kWindowBytes = 1 << 20;
constexpr int kDayMs = 24 * 3600 * 1000;

// Each connection takes the files as they are now. gRPC's own watcher would leave a thread that outlives the client.
std::shared_ptr<grpc::ChannelCredentials> Credentials(const TlsWatcher* tls) {
  if (tls == nullptr) return grpc::InsecureChannelCredentials();
  const TlsFiles texts = tls->texts();
  return grpc::SslCredentials({.pem_root_certs = texts.ca, .pem_private_key = texts.key, .pem_cert_chain = texts.cert});
}

grpc::ChannelArguments Arguments(const Endpoint& endpoint, int mark) {
  grpc::ChannelArguments arguments;
  // The target has only addresses, and the node's certificate has the name.
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, endpoint.ToString());
  // Only the library knows which retries are safe, and gRPC's own cost a third of a round trip.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Despite its name, this is the timeout for connecting.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 2000);
  // Pulse stands in for gRPC's pings, which take a slow link for a dead one, and whose timer gRPC 1.51 corrupts when a
  // thread stalls for a whole period. They are not quite off, because gRPC would then not mark the socket.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kDayMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, mark);
  // A fixed window bounds what a subscription that is not read holds, and needs no pings to size it.
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, kWindowBytes);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, kWindowBytes);
  return arguments;
}

}  // namespace

Connection::Connection(const Endpoint& endpoint, const std::string& target, const TlsWatcher* tls)
    : socket(endpoint.port),
      channel(grpc::CreateCustomChannel(target, Credentials(tls), Arguments(endpoint, socket.mark()))) {}

}  // namespace epochcast::client
