#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "core/check.h"

namespace epochcast {

// A new directory, removed with all in it at the end.
class ScratchDirectory {
 public:
  ScratchDirectory() {
    std::string name = std::filesystem::temp_directory_path() / "epochcast-test-XXXXXX";
    core::Check(mkdtemp(name.data()) != nullptr, "the temporary directory is writable");
    path_ = name;
  }
  ScratchDirectory(const ScratchDirectory&) = delete;
  ~ScratchDirectory() { std::filesystem::remove_all(path_); }

  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace epochcast
