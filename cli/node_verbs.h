#pragma once

#include <memory>

#include "cli/verb.h"

namespace epochcast::cli {

std::unique_ptr<Verb> BackupVerb();
std::unique_ptr<Verb> DevVerb();
std::unique_ptr<Verb> RestoreVerb();
std::unique_ptr<Verb> ServeVerb();

}  // namespace epochcast::cli
