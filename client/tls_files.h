#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <ctime>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "epochcast/client_options.h"

namespace epochcast {

// Checks that all three files are given and readable, that the certificate is in date and is signed by the CA, and
// that the key is its own. An error names the file and the cause, which a failed handshake would not.
absl::Status CheckTlsFiles(const TlsFiles& files);

// Keeps copies of the last TLS files that were sound together, in memory. Give gRPC's FileWatcherCertificateProvider
// those: it takes whatever it reads, and so fails handshakes while a renewal is half done, and in 1.51 aborts on an
// empty file.
class TlsWatcher {
 public:
  // Fails as CheckTlsFiles does. From then on a thread of its own reads the files twice a second.
  static absl::StatusOr<std::unique_ptr<TlsWatcher>> Start(const TlsFiles& files);
  ~TlsWatcher();

  // Their paths never change. Keep the watcher for as long as the channels that use them.
  TlsFiles copies() const;
  // What those files hold.
  TlsFiles texts() const;
  // When the certificate in use expires, or one that vouches for it.
  absl::Time expiry() const { return absl::FromUnixSeconds(expiry_); }

 private:
  explicit TlsWatcher(TlsFiles files);
  absl::Status Reload();

  const TlsFiles files_;
  mutable std::mutex mutex_;              // For changing `in_use_`, and for reading it on other threads.
  TlsFiles in_use_;                       // Their texts.
  std::array<int, 2> copies_ = {-1, -1};  // The certificate with its key, and the CA.
  time_t version_ = 0;
  std::atomic<int64_t> expiry_ = 0;
  std::jthread thread_;
};

}  // namespace epochcast
