#include "cli/small_file.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "cli/text.h"

namespace epochcast::cli {

absl::StatusOr<std::string> ReadSmallFile(const std::string& path, size_t limit) {
  const auto error = [&path] {
    const auto code = errno == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kFailedPrecondition;
    return absl::Status(code, absl::StrCat("cannot read ", path, ": ", std::strerror(errno)));
  };
  const int fd = path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return error();
  const absl::Cleanup close_file = [fd] { close(fd); };

  std::string content;
  std::array<char, 1 << 16> piece{};
  while (content.size() <= limit) {
    const ssize_t size = read(fd, piece.data(), piece.size());
    if (size == 0) return content;
    if (size > 0) {
      content.append(piece.data(), size);
    } else if (errno == EAGAIN) {
      pollfd readable{.fd = fd, .events = POLLIN};
      poll(&readable, 1, -1);
    } else {
      return error();
    }
  }
  return absl::OutOfRangeError(absl::StrCat(path, " is over the limit of ", FormatBytes(limit)));
}

}  // namespace epochcast::cli
