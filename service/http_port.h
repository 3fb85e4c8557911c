#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "service/listener.h"

namespace epochcast::service {

struct HttpResponse {
  const char* status = "200 OK";
  std::string body;
};

// Answers GET and HEAD with plain text, one request to a connection. prometheus-cpp's own server can serve nothing
// beside metrics, and Debian's has no IPv6. `answer` takes a path, on any thread, and may outlive the listener.
absl::StatusOr<std::unique_ptr<Listener>> ServeHttp(const Address& address,
                                                    std::function<HttpResponse(const std::string& path)> answer);

}  // namespace epochcast::service
