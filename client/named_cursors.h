// The calls behind Client's methods of the same names.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/transport.h"
#include "epochcast/listings.h"

namespace epochcast::client {

absl::StatusOr<std::vector<NamedCursor>> ListCursors(const std::shared_ptr<Transport>& transport);
absl::Status SetCursor(const std::shared_ptr<Transport>& transport, const std::string& name, const std::string& to);
absl::Status DeleteCursor(const std::shared_ptr<Transport>& transport, const std::string& name, bool* existed);

}  // namespace epochcast::client
