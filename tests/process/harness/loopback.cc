#include "tests/process/harness/loopback.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "tests/process/harness/await.h"

namespace epochcast::process {
namespace {

// Accepted sockets inherit these options.
Socket NewSocket() {
  Socket result(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  setsockopt(result.descriptor(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(result.descriptor(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return result;
}

sockaddr_in Address(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

}  // namespace

Port::Port() : socket_(NewSocket()) {
  sockaddr_in address = Address(0);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(socket_.descriptor(), generic, size) != 0 || getsockname(socket_.descriptor(), generic, &size) != 0) {
    Abandon("there is no free port on loopback");
  }
  number_ = ntohs(address.sin_port);
}

Socket Dial(uint16_t port) {
  Socket result = NewSocket();
  const sockaddr_in address = Address(port);
  if (connect(result.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return Socket();
  return result;
}

}  // namespace epochcast::process
