#include "cli/output.h"

#include <poll.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "cli/text.h"

namespace epochcast::cli {

int WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    if (const ssize_t written = write(fd, bytes.data(), bytes.size()); written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd writable{.fd = fd, .events = POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

absl::Status Print(std::string_view text) {
  const int error = WriteAll(STDOUT_FILENO, text);
  if (error == 0) return absl::OkStatus();
  if (error == EPIPE) return absl::CancelledError("");
  return absl::UnavailableError(absl::StrCat("cannot write to standard output: ", std::strerror(error)));
}

absl::Status CheckOutputOpen() {
  pollfd output{.fd = STDOUT_FILENO};
  return poll(&output, 1, 0) > 0 ? absl::CancelledError("") : absl::OkStatus();
}

void PrintNotice(std::string_view text) { WriteAll(STDERR_FILENO, absl::StrCat("epochcast: ", Escaped(text), "\n")); }

}  // namespace epochcast::cli
