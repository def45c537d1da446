// Immutable, shared bytes: a view into a file, or data that a pass made.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace circleopt {

class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const void> owner, const void* data, size_t size)
      : owner_(std::move(owner)), data_(static_cast<const uint8_t*>(data)), size_(size) {}

  static Bytes copy(const void* data, size_t size);
  static Bytes copy(std::string_view data) { return copy(data.data(), data.size()); }
  template <class T>
  static Bytes adopt(std::vector<T> values) {
    auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    return {owner, owner->data(), owner->size() * sizeof(T)};
  }

  const uint8_t* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Bytes slice(size_t offset, size_t size) const { return {owner_, data_ + offset, size}; }
  std::string_view view() const { return {reinterpret_cast<const char*>(data_), size_}; }
  template <class T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T*>(data_), size_ / sizeof(T)};
  }
  bool operator==(const Bytes& other) const {
    return size_ == other.size_ && (data_ == other.data_ || view() == other.view());
  }

 private:
  std::shared_ptr<const void> owner_;
  const uint8_t* data_ = nullptr;
  size_t size_ = 0;
};

inline Bytes Bytes::copy(const void* data, size_t size) {
  const auto* first = static_cast<const uint8_t*>(data);
  return adopt(std::vector<uint8_t>(first, first + size));
}

}  // namespace circleopt
