#pragma once

#include <unistd.h>

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace epochcast::cli {

// Writes all of `bytes`, and waits even on a descriptor that does not block. Returns 0 or the errno.
int WriteAll(int fd, std::string_view bytes);

// Writes to standard output, unbuffered. A reader that has gone away is CANCELLED with no message, since
// `epochcast subscribe | head` is no cause for complaint.
absl::Status Print(std::string_view text);

// What Print would return if its reader has gone away. It lets an idle stream notice.
absl::Status CheckOutputOpen();

// Writes "epochcast: ", the text with its control characters escaped, and a newline to standard error.
void PrintNotice(std::string_view text);

}  // namespace epochcast::cli
