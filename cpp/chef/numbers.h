// Numbers as text, in both directions and without loss.
#pragma once

#include "schema/schema.h"

namespace circleopt::recipe {

// Text that is no number of the kind, or is out of range, is an Error.
int64_t parse_integer(std::string_view word, int64_t minimum, int64_t maximum);
bool parse_bool(std::string_view word);
float parse_float(std::string_view word);
std::string format_float(float value);

// How the elements of a tensor type are spelled. A number travels as its bits, so that NaNs keep their payloads.
class NumberFormat {
 public:
  // Nothing for strings, handles, block formats and 8-bit floats.
  static std::optional<NumberFormat> of(TensorType type);

  int bits;         // of one number
  int per_element;  // 2 for a complex type
  bool is_float() const { return fraction_bits_ > 0; }

  uint64_t parse(std::string_view word) const;
  std::string format(uint64_t number) const;
  uint64_t clip(double value) const;  // to the type's finite range; toward zero for integers
  double value(uint64_t number) const;

  // Numbers narrower than a byte fill it from its low end. `put` needs zeroed memory.
  uint64_t get(const uint8_t* data, size_t index) const;
  void put(uint8_t* data, size_t index, uint64_t number) const;
  size_t bytes_for(size_t count) const { return (count * bits + 7) / 8; }

 private:
  uint64_t mask() const { return ~uint64_t{0} >> (64 - bits); }
  uint64_t fraction_mask() const { return (uint64_t{1} << fraction_bits_) - 1; }
  uint64_t infinity() const { return mask() >> 1 & ~fraction_mask(); }
  uint64_t largest_integer() const { return type_ == TensorType::BOOL ? 1 : mask() >> is_signed_; }
  uint64_t round(double value) const;
  uint64_t parse_real(std::string_view word) const;
  std::string format_real(uint64_t number) const;

  TensorType type_;
  int fraction_bits_;
  bool is_signed_;
};

}  // namespace circleopt::recipe
