#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/verb.h"

namespace epochcast::cli {

using Verbs = std::vector<std::unique_ptr<Verb>>;

// Runs the verb that the first of `arguments` names, or prints the help or the version.
Exit RunCommandLine(const Verbs& verbs, std::vector<std::string> arguments);

}  // namespace epochcast::cli
