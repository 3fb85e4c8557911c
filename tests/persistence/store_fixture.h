#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "core/storage/keys.h"
#include "gmock/gmock.h"
#include "persistence/store.h"
#include "tests/persistence/scratch_directory.h"

namespace epochcast::persistence {

namespace fs = std::filesystem;
namespace keys = core::keys;

using Records = std::map<std::string, std::string>;

MATCHER_P2(FailsWith, code, text, "") {
  return arg.code() == code && std::string(arg.message()).find(text) != std::string::npos;
}

inline std::string ReadFile(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  return bytes.str();
}

inline void WriteFile(const fs::path& path, const std::string& bytes) { std::ofstream(path) << bytes; }

inline std::string BodyKey(uint64_t seq) { return keys::Of(keys::Kind::kBody, core::OriginId(7), core::Seq(seq)); }

inline core::Write Putting(std::string key, std::string value) {
  core::Write write;
  write.Put(std::move(key), std::move(value));
  return write;
}

inline Records Scanned(const Store& store, const std::string& prefix, const std::string& from) {
  Records records;
  store.records().Scan(
      prefix, from, [&](std::string_view key, std::string_view value) { return records.emplace(key, value).second; });
  return records;
}

inline Records Bodies(const Store& store) {
  return Scanned(store, keys::Of(keys::Kind::kBody), keys::Of(keys::Kind::kBody));
}

class StoreFixture : public testing::Test {
 protected:
  absl::StatusOr<std::unique_ptr<Store>> TryOpen(std::string name = "n1", std::vector<std::string> members = {"n1"}) {
    return Store::Open({data_, std::move(name), std::move(members)});
  }
  std::unique_ptr<Store> Open(std::string name = "n1", std::vector<std::string> members = {"n1"}) {
    auto store = TryOpen(std::move(name), std::move(members));
    if (!store.ok()) throw std::runtime_error(store.status().ToString());
    return *std::move(store);
  }

  ScratchDirectory scratch_;
  fs::path data_ = scratch_ / "data";
};

}  // namespace epochcast::persistence
