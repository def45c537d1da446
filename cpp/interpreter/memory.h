// The interpreter's memory: blocks that only grow, within the limits.
#pragma once

#include <cstdlib>
#include <memory>

#include "ops/core/reservation.h"
#include "support/limits.h"

namespace circleopt {

class Block {
 public:
  // At least `bytes`, aligned for any vector; growing loses the contents.
  void* reserve(size_t bytes, CountingRuntime& owner) {
    if (bytes >= capacity_) [[unlikely]]
      grow(bytes, owner);
    return data_.get();
  }

 private:
  static constexpr size_t kAlignment = 64;
  struct Free {
    void operator()(void* data) const { std::free(data); }
  };

  void grow(size_t bytes, CountingRuntime& owner) {
    check(bytes <= static_cast<size_t>(limits().tensor_bytes), "it needs ", bytes,
          " bytes at once, and the limit `tensor_bytes` is ", limits().tensor_bytes);
    const size_t capacity = (bytes / kAlignment + 1) * kAlignment;
    const auto growth = static_cast<int64_t>(capacity - capacity_);
    owner.count(growth);
    std::unique_ptr<void, Free> larger(std::aligned_alloc(kAlignment, capacity));
    if (!larger) {
      owner.count(-growth);
      throw std::bad_alloc();  // not an Error: it says nothing about the model
    }
    data_ = std::move(larger);
    capacity_ = capacity;
  }

  std::unique_ptr<void, Free> data_;
  size_t capacity_ = 0;
};

}  // namespace circleopt
