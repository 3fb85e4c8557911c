#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "service/access/rules.h"

namespace epochcast::service {

// The last good version of the file of `--access`. One thread reloads it, and any may ask.
class AccessFile {
 public:
  // Null for an empty path. An error names the file and the cause.
  static absl::StatusOr<std::unique_ptr<AccessFile>> Open(const std::filesystem::path& path);

  // Call it every second. It takes a new text once it has read it twice, so as not to take one that is half written,
  // and logs what it takes or refuses.
  void Reload();

  std::shared_ptr<const AccessRules> rules() const;
  // Rises after the rules have changed.
  uint64_t version() const { return version_; }
  // The file on the disk is not the one in force.
  bool refused() const { return refused_; }

 private:
  explicit AccessFile(std::filesystem::path path) : path_(std::move(path)) {}
  absl::Status Adopt(const absl::StatusOr<std::string>& text);

  const std::filesystem::path path_;
  absl::StatusOr<std::string> last_read_;
  absl::StatusOr<std::string> last_judged_;
  std::atomic<uint64_t> version_ = 0;
  std::atomic<bool> refused_ = false;

  mutable std::mutex mutex_;
  std::shared_ptr<const AccessRules> rules_;
};

}  // namespace epochcast::service
