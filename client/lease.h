#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "absl/time/time.h"
#include "client/boot_clock.h"
#include "epochcast/campaign.h"

namespace epochcast {
namespace client {
class Transport;
}

// What the I/O thread shares with everyone who holds a copy of a lease. Whoever first sees it expired ends it, so a
// renewal that was held up cannot make it valid again.
class Lease::State {
 public:
  State(uint64_t token, absl::Duration ttl, absl::Time expires, std::string election = "",
        std::weak_ptr<client::Transport> transport = {})
      : token_(token),
        ttl_(ttl),
        expires_(absl::ToUnixNanos(expires)),
        election_(std::move(election)),
        transport_(std::move(transport)) {}

  uint64_t token() const { return token_; }
  absl::Duration ttl() const { return ttl_; }
  const std::string& election() const { return election_; }
  // Null once the client is gone.
  std::shared_ptr<client::Transport> transport() const { return transport_.lock(); }

  absl::Duration TimeLeft() {
    int64_t expires = expires_;
    while (expires != kEnded) {
      const absl::Duration left = absl::FromUnixNanos(expires) - client::BootTime();
      if (left > absl::ZeroDuration()) return left;
      if (expires_.compare_exchange_strong(expires, kEnded)) break;
    }
    return absl::ZeroDuration();
  }

  // False if it has ended.
  bool Renew(absl::Time expires) {
    int64_t before = expires_;
    return before != kEnded && expires_.compare_exchange_strong(before, absl::ToUnixNanos(expires));
  }

  void End() { expires_ = kEnded; }

 private:
  static constexpr int64_t kEnded = 0;

  const uint64_t token_;
  const absl::Duration ttl_;
  std::atomic<int64_t> expires_;
  const std::string election_;
  const std::weak_ptr<client::Transport> transport_;
};

}  // namespace epochcast
