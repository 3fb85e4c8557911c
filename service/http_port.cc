#include "service/http_port.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace epochcast::service {
namespace {

using Clock = std::chrono::steady_clock;
using Answer = std::function<HttpResponse(const std::string& path)>;

constexpr size_t kMostConnections = 32;
constexpr size_t kLongestRequest = size_t{16} << 10;
constexpr std::chrono::seconds kPatience(5);

bool Await(int socket, int16_t event, Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  pollfd ready{.fd = socket, .events = event};
  return left > 0 && poll(&ready, 1, static_cast<int>(left)) == 1;
}

std::string Respond(const std::string& request, const Answer& answer) {
  const std::vector<std::string> words = absl::StrSplit(request, absl::MaxSplits(' ', 2));
  const bool known = words.size() == 3 && (words[0] == "GET" || words[0] == "HEAD");
  const HttpResponse response =
      known ? answer(words[1].substr(0, words[1].find('?'))) : HttpResponse{"405 Method Not Allowed", "use GET\n"};
  return absl::StrCat("HTTP/1.1 ", response.status, "\r\nAllow: GET, HEAD\r\nConnection: close\r\n",
                      "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: ",
                      response.body.size(), "\r\n\r\n", words[0] == "HEAD" ? "" : response.body);
}

void Converse(int socket, const Answer& answer) {
  const Clock::time_point deadline = Clock::now() + kPatience;
  std::string request;
  while (!absl::StrContains(request, "\n\r\n") && !absl::StrContains(request, "\n\n")) {
    std::array<char, 4096> piece;
    if (request.size() > kLongestRequest || !Await(socket, POLLIN, deadline)) return;
    const ssize_t count = recv(socket, piece.data(), piece.size(), 0);
    if (count <= 0) return;
    request.append(piece.data(), count);
  }
  for (std::string rest = Respond(request, answer); !rest.empty() && Await(socket, POLLOUT, deadline);) {
    const ssize_t count = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count <= 0) return;
    rest.erase(0, count);
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> ServeHttp(const Address& address, Answer answer) {
  absl::StatusOr<std::unique_ptr<Listener>> listener = Listener::Open(address);
  if (!listener.ok()) return listener;
  const auto refusal = [](size_t connections) {
    return connections < kMostConnections ? "" : absl::StrCat("it has ", connections, ", which is the limit");
  };
  (*listener)->Start(refusal, [answer = std::move(answer)](int /*listening*/, int socket) {
    std::thread([answer, socket] {
      Converse(socket, answer);
      close(socket);
    }).detach();
  });
  return listener;
}

}  // namespace epochcast::service
