#include "core/config.h"

#include "absl/strings/str_cat.h"

namespace epochcast::core {

std::string Config::NamesOf(SlotSet slots) const {
  std::string names;
  for (const Slot slot : slots) absl::StrAppend(&names, names.empty() ? "" : ", ", NameOf(slot));
  return names;
}

}  // namespace epochcast::core
