// The attributes are a FlexBuffer map of scalars. That much is read here, so that the delegate builds with nothing but
// a compiler. Such a buffer is read from its end, and its offsets point backwards:
//
//   keys ... | key count, offsets of keys | offset of those, their width, count | values | types | offset, type, width
#include "delegate/attributes.h"

#include <bit>
#include <string_view>

namespace circleopt::delegate {
namespace {

enum FlexType { kInt = 1, kUnsigned = 2, kFloat = 3, kMap = 9, kBool = 26 };

// A read out of bounds gives zero, and any fault makes the whole map invalid.
class ScalarMap {
 public:
  explicit ScalarMap(std::span<const uint8_t> bytes) : bytes_(bytes) {
    const uint64_t root_width = read(bytes.size() - 1, 1), root_type = read(bytes.size() - 2, 1);
    expect(root_type >> 2 == kMap);
    width_ = uint64_t{1} << (root_type & 3);
    values_ = follow(bytes.size() - 2 - root_width, root_width);
    size_ = read(values_ - width_, width_);
    key_width_ = read(values_ - 2 * width_, width_);
    keys_ = follow(values_ - 3 * width_, width_);
    expect(size_ <= kMaxEntries && read(keys_ - key_width_, key_width_) == size_);
  }

  // The map is well-formed, and each of its entries was asked for and had a fitting value.
  bool is_understood() const { return is_valid_ && entries_found_ == size_; }

  template <class T>
  T integer(std::string_view key, T maximum) {
    const auto [type, bits] = find(key);
    const bool is_negative = type == kInt && bits >> (8 * width_ - 1);
    expect((type == kInt || type == kUnsigned || type == kBool) && !is_negative);
    expect(bits <= static_cast<uint64_t>(maximum));
    return is_valid_ ? static_cast<T>(bits) : T{};
  }

  float magnitude(std::string_view key) {
    const auto [type, bits] = find(key);
    const double value = width_ == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits)) : std::bit_cast<double>(bits);
    expect(type == kFloat && width_ >= 4 && value >= 0);
    return static_cast<float>(value);
  }

 private:
  static constexpr uint64_t kMaxEntries = 64;

  struct Entry {
    uint64_t type, bits;
  };

  void expect(bool condition) { is_valid_ = is_valid_ && condition; }

  uint64_t read(uint64_t position, uint64_t width) {
    expect(std::has_single_bit(width) && width <= 8 && position < bytes_.size() && width <= bytes_.size() - position);
    uint64_t value = 0;
    for (uint64_t i = 0; is_valid_ && i < width; ++i) value |= uint64_t{bytes_[position + i]} << 8 * i;
    return value;
  }

  uint64_t follow(uint64_t position, uint64_t width) {
    const uint64_t offset = read(position, width);
    expect(offset <= position);
    return position - offset;
  }

  bool has_key_at(uint64_t position, std::string_view key) {
    for (char letter : key) {
      if (read(position++, 1) != static_cast<uint8_t>(letter)) return false;
    }
    return read(position, 1) == 0;
  }

  Entry find(std::string_view key) {
    for (uint64_t i = 0; is_valid_ && i < size_; ++i) {
      if (!has_key_at(follow(keys_ + i * key_width_, key_width_), key)) continue;
      ++entries_found_;
      return {read(values_ + size_ * width_ + i, 1) >> 2, read(values_ + i * width_, width_)};
    }
    expect(false);
    return {};
  }

  std::span<const uint8_t> bytes_;
  bool is_valid_ = true;
  uint64_t size_, entries_found_ = 0;
  uint64_t values_, width_;
  uint64_t keys_, key_width_;
};

}  // namespace

std::optional<Attributes> read_attributes(std::span<const uint8_t> bytes) {
  ScalarMap map(bytes);
  const Attributes attributes = {
      .cell = {.kind = map.integer("kind", CO_CELL_LSTM),
               .gate_activation = map.integer("gate_activation", CO_ACT_HARD_SIGMOID_KERAS3),
               .candidate_activation = map.integer("candidate_activation", CO_ACT_HARD_SIGMOID_KERAS3),
               .output_activation = map.integer("output_activation", CO_ACT_HARD_SIGMOID_KERAS3),
               .reset_after = map.integer("reset_after", true),
               .cell_clip = map.magnitude("cell_clip"),
               .backward = map.integer("backward", true),
               .time_major = map.integer("time_major", true),
               .mask = map.integer("mask", CO_MASK_ZERO)},
      .asymmetric_quantize_inputs = map.integer("asymmetric_quantize_inputs", true),
      .operands = map.integer("operands", 0xFFu),
      .outputs = map.integer("outputs", 7u),
  };
  if (!map.is_understood()) return std::nullopt;
  return attributes;
}

}  // namespace circleopt::delegate
