#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "service/access/access_file.h"

namespace epochcast::service {

// What one call may do, by the access file that is in force at each question. Every refusal is PERMISSION_DENIED.
class Permit {
 public:
  // Allows everything, as without `--access`.
  Permit() = default;
  // An admin and the node itself are `trusted` to ask for status.
  Permit(const AccessFile& file, CertificateNames names, bool trusted)
      : file_(&file), names_(std::move(names)), trusted_(trusted) {}

  bool restricted() const { return file_ != nullptr; }
  // Whether the file has changed since the last time that this was asked.
  bool TakeChange();

  bool Allows(Right right, std::string_view name);
  absl::Status Check(Right right, std::string_view name) {
    return Allows(right, name) ? absl::OkStatus() : Refusal(right, name);
  }
  // That it has this right to some name.
  absl::Status CheckSome(Right right);
  // Every call needs this.
  absl::Status CheckStatus();

  // The topic filter to read by. One that asks for everything gets what may be read, and any other must lie within
  // that.
  absl::StatusOr<std::vector<std::string>> FilterFor(std::vector<std::string> asked);
  absl::Status CheckReadable(const std::vector<std::string>& patterns);

 private:
  const std::vector<const Rights*>& granted();
  // Always true without `--access`.
  bool AnyGrant(absl::FunctionRef<bool(const Rights&)> allows);
  absl::Status Refusal(Right right, std::string_view name) const;
  absl::Status Refusal(const std::string& what) const;

  const AccessFile* file_ = nullptr;
  CertificateNames names_;
  bool trusted_ = false;
  std::shared_ptr<const AccessRules> rules_;
  std::vector<const Rights*> granted_;
  uint64_t version_ = 0;  // Of those two.
  uint64_t taken_version_ = restricted() ? file_->version() : 0;
};

}  // namespace epochcast::service
