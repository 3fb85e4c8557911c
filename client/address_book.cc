#include "client/address_book.h"

#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "client/boot_clock.h"

namespace epochcast::client {
namespace {

constexpr absl::Duration kFirstWait = absl::Milliseconds(500);
constexpr absl::Duration kRest = absl::Seconds(1);

// Returns getaddrinfo's result. A gRPC target lists one family, so IPv4 addresses are in their IPv6 form.
int LookUp(const Endpoint& endpoint, int flags, std::vector<std::string>& addresses) {
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(endpoint.host.c_str(), nullptr, &hints, &found)) return error;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (getnameinfo(each->ai_addr, each->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) != 0)
      continue;
    addresses.push_back(absl::StrCat(each->ai_family == AF_INET ? "[::ffff:" : "[",
                                     absl::StrReplaceAll(text.data(), {{"%", "%25"}}), "]:", endpoint.port));
  }
  freeaddrinfo(found);
  return 0;
}

}  // namespace

struct AddressBook::State : std::enable_shared_from_this<State> {
  // Needs the lock.
  void Refresh() {
    if (BootTime() < rest_until) return;
    rest_until = absl::InfiniteFuture();
    std::thread([self = shared_from_this()] { self->Ask(); }).detach();
  }

  void Ask() {
    std::vector<std::string> found;
    const int result = LookUp(endpoint, 0, found);
    const std::lock_guard lock(mutex);
    // Name servers that are down say nothing about the name, and some shuffle their answers.
    if (result != EAI_AGAIN && !std::ranges::is_permutation(found, addresses)) addresses = std::move(found);
    error = result;
    rest_until = BootTime() + kRest;
    answered.notify_all();
  }

  Endpoint endpoint;
  absl::Time first_wait_ends = BootTime() + kFirstWait;
  std::mutex mutex;
  std::condition_variable answered;
  std::vector<std::string> addresses;
  int error = 0;
  absl::Time rest_until = absl::InfinitePast();
};

AddressBook::AddressBook(Endpoint endpoint) : state_(std::make_shared<State>()) {
  state_->endpoint = std::move(endpoint);
  const std::lock_guard lock(state_->mutex);
  if (LookUp(state_->endpoint, AI_NUMERICHOST, state_->addresses) == 0) state_->rest_until = absl::InfiniteFuture();
  state_->Refresh();
}

void AddressBook::AwaitFirstLookUp() const {
  std::unique_lock lock(state_->mutex);
  WaitUntil(state_->answered, lock, state_->first_wait_ends,
            [this] { return !state_->addresses.empty() || state_->error != 0; });
}

absl::StatusOr<std::string> AddressBook::NextTarget() {
  const std::lock_guard lock(state_->mutex);
  state_->Refresh();
  std::vector<std::string>& addresses = state_->addresses;
  if (addresses.empty()) {
    return absl::UnavailableError(
        absl::StrCat("cannot look up the name ", state_->endpoint.host, ": ",
                     state_->error == 0 ? "no name server has answered yet" : gai_strerror(state_->error)));
  }
  std::string target = "ipv6:" + absl::StrJoin(addresses, ",");
  std::ranges::rotate(addresses, addresses.begin() + 1);
  return target;
}

}  // namespace epochcast::client
