#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/config.h"
#include "epochcast/client_options.h"
#include "service/address.h"
#include "service/memory/budget.h"

namespace epochcast::service {

struct NodeOptions {
  const std::string& name() const { return config.name(); }

  core::Config config;  // The node fills in `boot_id`.
  std::filesystem::path data_dir;
  uint64_t disk_reserve = 256 * core::kMiB;
  uint64_t memory = kDefaultMemory;

  Address listen;
  std::optional<Address> peer_listen;  // A cluster of one needs none.
  std::optional<Address> metrics_listen;

  TlsFiles tls;
  std::vector<std::string> admins;
  std::filesystem::path access_file;  // Empty if every certificate has every right.
  bool insecure = false;
};

}  // namespace epochcast::service
