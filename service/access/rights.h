#pragma once

#include <array>
#include <cstdint>

#include "core/broadcast/reading/name_set.h"

namespace epochcast::service {

enum class Right : uint8_t { kPublish, kRead, kCursor, kCampaign, kWatch };

// What a grant allows.
struct Rights {
  core::NameSet& operator[](Right right) { return names[static_cast<size_t>(right)]; }
  const core::NameSet& operator[](Right right) const { return names[static_cast<size_t>(right)]; }

  void Add(const Rights& other) {
    for (size_t i = 0; i < names.size(); ++i) names[i].Add(other.names[i]);
    status |= other.status;
  }

  // The topics, named cursors or elections of each right.
  std::array<core::NameSet, static_cast<size_t>(Right::kWatch) + 1> names;
  bool status = false;
};

}  // namespace epochcast::service
