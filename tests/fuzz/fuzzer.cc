// libFuzzer's entry points. scripts/fuzz names the target and its corpus in the environment.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/check.h"
#include "tests/fuzz/targets.h"

namespace {

const epochcast::fuzz::Target* target = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* name = std::getenv("FUZZ_TARGET");
  const auto targets = epochcast::fuzz::Targets();
  const auto found = std::ranges::find(targets, name == nullptr ? "" : name, &epochcast::fuzz::Target::name);
  epochcast::core::Check(found != targets.end(), "FUZZ_TARGET names a target");
  target = &*found;

  if (const char* corpus = std::getenv("FUZZ_CORPUS")) {
    int index = 0;
    for (const std::string& sample : target->samples()) {
      std::ofstream(std::filesystem::path(corpus) / ("sample" + std::to_string(index++))) << sample;
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
