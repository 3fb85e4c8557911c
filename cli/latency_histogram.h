#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace epochcast::cli {

// Percentiles to within 1%, in constant memory.
class LatencyHistogram {
 public:
  void Record(uint64_t value) {
    const int shift = std::max(0, static_cast<int>(std::bit_width(value)) - kBits);
    ++buckets_[(shift << kBits) + (value >> shift)];
    ++count_;
  }

  uint64_t count() const { return count_; }

  // The value that `fraction` of those recorded do not exceed, or 0 with none.
  uint64_t Percentile(double fraction) const {
    const auto rank = static_cast<uint64_t>(std::ceil(fraction * static_cast<double>(count_)));
    size_t bucket = 0;
    for (uint64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++bucket];
    const size_t shift = bucket >> kBits;
    return ((bucket % (1 << kBits) + 1) << shift) - 1;
  }

 private:
  // A bucket is named by a value's leading bits and by how far they are shifted.
  static constexpr int kBits = 8;

  std::array<uint64_t, (64 - kBits + 1) << kBits> buckets_{};
  uint64_t count_ = 0;
};

}  // namespace epochcast::cli
