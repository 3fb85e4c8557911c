#pragma once

#include <algorithm>

#include "core/epoch/stance.h"

namespace epochcast::core {

// For how long a voter may acknowledge no other holder. The promise is to a holder's claim, which one node after
// another may host. A host knows only of its own grants, so its release ends only the time that was promised through
// it.
class Promise {
 public:
  // Starts a promise to another holder. The last one must have ended.
  void Begin(OfferId host) { *this = Promise(host); }
  // The same claim has a new host. No time is taken back, since the grants of the last one may still run.
  void MoveTo(OfferId host) {
    earlier_hosts_until_ = until();
    host_until_ = kLongAgo;
    host_ = host;
  }
  void Extend(Instant time) { host_until_ = std::max(host_until_, time); }
  void EndHostsShare() { host_until_ = kLongAgo; }
  // No client acts on it any more, through any host.
  void End() { host_until_ = earlier_hosts_until_ = kLongAgo; }

  explicit Promise(OfferId host = {}) : host_(host) {}

  const OfferId& host() const { return host_; }
  Instant host_until() const { return host_until_; }
  Instant until() const { return std::max(host_until_, earlier_hosts_until_); }

 private:
  OfferId host_;
  Instant host_until_ = kLongAgo;
  Instant earlier_hosts_until_ = kLongAgo;
};

}  // namespace epochcast::core
