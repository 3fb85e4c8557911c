#include "core/config.h"

#include "absl/strings/str_cat.h"

namespace epochcast::core {

std::string Config::NamesOf(SlotSet slots) const {
  std::string names;
  for (const Slot slot : slots) absl::StrAppend(&names, names.empty() ? "" : ", ", NameOf(slot));
  return names;
}

Slot Config::SlotOf(const std::string& name) const {
  return everyone().Where([&](Slot slot) { return NameOf(slot) == name; }).highest();
}

}  // namespace epochcast::core
