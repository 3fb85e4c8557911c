#include "tests/process/harness/await.h"

#include <algorithm>
#include <stdexcept>
#include <thread>

#include "gtest/gtest.h"

namespace epochcast::process {

void Abandon(const std::string& why, Where where) {
  ADD_FAILURE_AT(where.file_name(), static_cast<int>(where.line())) << why;
  throw std::runtime_error("the test cannot go on");
}

void Await(const std::string& what, const std::function<bool()>& holds, Where where, Duration patience) {
  const auto deadline = Now() + patience;
  for (Duration pause = 2ms; !holds(); pause = std::min<Duration>(pause + 2ms, 40ms)) {
    if (Now() > deadline) Abandon("gave up waiting until " + what, where);
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace epochcast::process
