#pragma once

#include <filesystem>
#include <string>

namespace epochcast::process {

using Path = std::filesystem::path;

// A new directory, which is removed with this object.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  Path operator/(const Path& name) const { return path_ / name; }
  const Path& path() const { return path_; }

 private:
  Path path_;
};

// Empty if there is no such file.
std::string ReadFile(const Path& path);
// Atomically.
void WriteFile(const Path& path, const std::string& contents);

}  // namespace epochcast::process
