#include "tests/process/harness/files.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "tests/process/harness/await.h"

namespace epochcast::process {

TemporaryDirectory::TemporaryDirectory() {
  std::string pattern = std::filesystem::temp_directory_path() / "epochcast-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) Abandon("cannot create " + pattern);
  path_ = pattern;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ReadFile(const Path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path).rdbuf();
  return contents.str();
}

void WriteFile(const Path& path, const std::string& contents) {
  const Path draft = path.string() + ".draft";
  std::ofstream(draft) << contents;
  std::filesystem::rename(draft, path);
}

}  // namespace epochcast::process
