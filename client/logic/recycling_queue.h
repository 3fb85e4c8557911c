#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace epochcast::client {

// A queue that hands out its old items again as they were left, so that their strings need no new memory.
template <typename T>
class RecyclingQueue {
 public:
  size_t size() const { return size_; }
  T& operator[](size_t index) { return items_[(front_ + index) & (items_.size() - 1)]; }

  // The caller must set every field.
  T& PushBack() {
    if (size_ == items_.size()) {
      std::rotate(items_.begin(), items_.begin() + front_, items_.end());
      front_ = 0;
      items_.resize(std::max<size_t>(1, size_ * 2));
    }
    return (*this)[size_++];
  }

  void PopFront() {
    // Starting over keeps a short queue in the same few cache lines.
    front_ = --size_ == 0 ? 0 : (front_ + 1) & (items_.size() - 1);
  }

 private:
  // The size is a power of two.
  std::vector<T> items_;
  size_t front_ = 0;
  size_t size_ = 0;
};

}  // namespace epochcast::client
