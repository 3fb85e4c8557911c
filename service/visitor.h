#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "service/access/certificate_names.h"

namespace epochcast::service {

// Who is at the other end of one connection, and which calls are open on it. Any thread may use it.
class Visitor {
 public:
  // The method's name outlives the connection.
  struct Calls {
    std::string_view method;
    uint32_t open = 0;
  };
  struct State {
    CertificateNames names;
    absl::InlinedVector<Calls, 2> calls;
  };

  void OnCallBegan(std::string_view method, const CertificateNames& names) {
    const std::lock_guard lock(mutex_);
    if (state_.names != names) state_.names = names;
    ++CallsOf(method).open;
  }
  void OnCallEnded(std::string_view method) {
    const std::lock_guard lock(mutex_);
    --CallsOf(method).open;
  }

  State state() const {
    const std::lock_guard lock(mutex_);
    return state_;
  }
  std::chrono::steady_clock::duration age() const { return std::chrono::steady_clock::now() - connected_at_; }

 private:
  Calls& CallsOf(std::string_view method) {
    for (Calls& calls : state_.calls) {
      if (calls.method == method) return calls;
    }
    return state_.calls.emplace_back(Calls{method});
  }

  const std::chrono::steady_clock::time_point connected_at_ = std::chrono::steady_clock::now();
  mutable std::mutex mutex_;
  State state_;
};

}  // namespace epochcast::service
