#include "cli/cursor_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "cli/output.h"
#include "cli/settings.h"
#include "cli/small_file.h"

namespace epochcast::cli {
namespace {

constexpr size_t kLargestCursorFile = 1 << 20;

// The file itself, so that a symbolic link to it survives being saved.
std::string Resolved(const std::string& path) {
  std::error_code error;
  const std::filesystem::path resolved = std::filesystem::weakly_canonical(path, error);
  return error ? path : resolved.string();
}

std::string TemporaryBeside(const std::string& file) { return absl::StrCat(file, ".", getpid(), ".tmp"); }

// Returns 0 or the errno.
int WriteSynced(const std::string& path, const std::string& content) {
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666);
  if (fd < 0) return errno;
  int error = WriteAll(fd, content);
  if (error == 0 && fdatasync(fd) != 0) error = errno;
  close(fd);
  return error;
}

absl::Status SaveResult(const std::string& path, int error) {
  if (error == 0) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("cannot save the cursor file ", path, ": ", std::strerror(error)));
}

}  // namespace

absl::StatusOr<std::optional<std::string>> LoadCursor(const std::string& path) {
  const absl::StatusOr<std::string> content = ReadSmallFile(path, kLargestCursorFile);
  if (absl::IsNotFound(content.status())) return std::nullopt;
  if (!content.ok()) return content.status();

  std::string cursor = Unwrapped(*content);
  // A node would take these two words, or a number, as places to start from, and so repeat or skip messages.
  const bool is_word = cursor == "start" || cursor == "now" || std::ranges::all_of(cursor, absl::ascii_isdigit);
  if (!cursor.empty() && !is_word && std::ranges::all_of(cursor, absl::ascii_isgraph)) return cursor;
  return absl::DataLossError(absl::StrCat("the cursor file ", path,
                                          cursor.empty() ? " is empty" : " does not hold one cursor in UTF-8 text",
                                          "; put a cursor in it, or delete it to start at --from"));
}

absl::Status SyncOutput() {
  struct stat output{};
  const bool is_file = fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode);
  if (!is_file || fdatasync(STDOUT_FILENO) == 0 || errno == EINVAL) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("cannot sync standard output: ", std::strerror(errno)));
}

absl::Status SaveCursor(const std::string& path, const std::string& cursor) {
  if (absl::Status status = SyncOutput(); !status.ok()) return status;
  const std::string file = Resolved(path);
  const std::string temporary = TemporaryBeside(file);
  int error = WriteSynced(temporary, cursor + "\n");
  if (error == 0 && std::rename(temporary.c_str(), file.c_str()) != 0) error = errno;
  if (error != 0) unlink(temporary.c_str());
  return SaveResult(path, error);
}

absl::Status CheckCursorFileWritable(const std::string& path) {
  const std::string temporary = TemporaryBeside(Resolved(path));
  const int error = WriteSynced(temporary, "");
  unlink(temporary.c_str());
  return SaveResult(path, error);
}

}  // namespace epochcast::cli
