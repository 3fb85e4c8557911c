#pragma once

#include <string>

namespace epochcast::cli {

// What --version prints: epochcast's version, and on a second line its libraries'.
std::string VersionText();

}  // namespace epochcast::cli
