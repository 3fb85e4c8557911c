#include "service/access/access_file.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/limits.h"
#include "spdlog/spdlog.h"

namespace epochcast::service {
namespace {

constexpr size_t kMostBytes = core::kMiB;

absl::StatusOr<std::string> ReadText(const std::filesystem::path& path) {
  // This also fails for a directory, and for a pipe, which could not be read again.
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return absl::FailedPreconditionError(error.message());
  if (size > kMostBytes) return absl::InvalidArgumentError("it is over the limit of 1 MiB");
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::FailedPreconditionError(std::strerror(errno));
  std::string text(size, '\0');
  if (file.read(text.data(), static_cast<std::streamsize>(size))) return text;
  return absl::FailedPreconditionError("it cannot be read to its end");
}

}  // namespace

absl::StatusOr<std::unique_ptr<AccessFile>> AccessFile::Open(const std::filesystem::path& path) {
  if (path.empty()) return nullptr;
  std::unique_ptr<AccessFile> file(new AccessFile(path));
  file->last_read_ = ReadText(path);
  if (absl::Status status = file->Adopt(file->last_read_); !status.ok()) return status;
  return file;
}

void AccessFile::Reload() {
  const absl::StatusOr<std::string> before = std::exchange(last_read_, ReadText(path_));
  if (last_read_ != before || last_read_ == last_judged_) return;
  const absl::Status status = Adopt(last_read_);
  refused_ = !status.ok();
  if (refused_) spdlog::error("{}. The last good one stays in force", std::string(status.message()));
}

absl::Status AccessFile::Adopt(const absl::StatusOr<std::string>& text) {
  last_judged_ = text;
  absl::StatusOr<AccessRules> rules = text.ok() ? AccessRules::Parse(*text) : text.status();
  if (!rules.ok()) {
    return {rules.status().code(),
            absl::StrCat("cannot use the access file ", path_.string(), ": ", rules.status().message())};
  }
  const size_t grants = rules->grants();
  auto next = std::make_shared<const AccessRules>(*std::move(rules));
  {
    const std::lock_guard lock(mutex_);
    rules_.swap(next);
  }
  ++version_;
  spdlog::info("the access file {} is in force, with {} {}", path_.string(), grants, grants == 1 ? "grant" : "grants");
  return absl::OkStatus();
}

std::shared_ptr<const AccessRules> AccessFile::rules() const {
  const std::lock_guard lock(mutex_);
  return rules_;
}

}  // namespace epochcast::service
