#pragma once

#include <cstddef>
#include <iterator>

namespace epochcast {

// Lets a range-based `for` read a stream whose `Next()` returns null at the end.
template <typename Stream, typename Item>
class StreamIterator {
 public:
  using value_type = Item;
  using difference_type = std::ptrdiff_t;

  explicit StreamIterator(Stream& stream) : stream_(&stream), item_(stream.Next()) {}

  const Item& operator*() const { return *item_; }
  const Item* operator->() const { return item_; }
  StreamIterator& operator++() {
    item_ = stream_->Next();
    return *this;
  }
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t /*end*/) const { return item_ == nullptr; }

 private:
  Stream* stream_;
  const Item* item_;
};

}  // namespace epochcast
