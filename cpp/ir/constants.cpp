#include "ir/constants.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace circleopt {
namespace {

template <class T>
std::vector<int64_t> widen(const void* data, size_t count) {
  const T* first = static_cast<const T*>(data);
  return std::vector<int64_t>(first, first + count);
}

}  // namespace

bool is_integer(TensorType type) {
  using enum TensorType;
  return type == INT32 || type == INT64 || type == INT8 || type == UINT8 || type == INT16 || type == UINT16 ||
         type == UINT32 || type == UINT64;
}

std::vector<int64_t> widen_ints(TensorType type, const void* data, size_t count) {
  switch (type) {
    using enum TensorType;
    case INT8:
      return widen<int8_t>(data, count);
    case BOOL:
    case UINT8:
      return widen<uint8_t>(data, count);
    case INT16:
      return widen<int16_t>(data, count);
    case UINT16:
      return widen<uint16_t>(data, count);
    case INT32:
      return widen<int32_t>(data, count);
    case UINT32:
      return widen<uint32_t>(data, count);
    case INT64:
    case UINT64:
      return widen<int64_t>(data, count);
    default:
      fail("integers are needed, not ", type);
  }
}

std::optional<std::vector<int64_t>> constant_ints(const Tensor* tensor) {
  if (!tensor) return std::nullopt;
  if (tensor->is_constant() && (is_integer(tensor->type) || tensor->type == TensorType::BOOL))
    return widen_ints(tensor->type, tensor->data.data(), tensor->data.size() * 8 / bit_width(tensor->type));
  const auto& known = tensor->known_elements;
  if (known && std::none_of(known->begin(), known->end(), is_symbol)) return known;
  return std::nullopt;
}

std::optional<int64_t> constant_int(const Tensor* tensor) {
  if (!tensor || element_count(tensor->shape) != 1) return std::nullopt;
  const auto values = constant_ints(tensor);
  return values && values->size() == 1 ? std::optional(values->front()) : std::nullopt;
}

std::optional<std::span<const float>> constant_floats(const Tensor* tensor) {
  if (!tensor || !tensor->is_constant() || tensor->type != TensorType::FLOAT32) return std::nullopt;
  return tensor->data.as<float>();
}

std::optional<float> uniform_float(const Tensor* tensor) {
  const auto values = constant_floats(tensor);
  if (!values || values->empty()) return std::nullopt;
  const float first = values->front();
  for (float value : *values)
    if (value != first) return std::nullopt;
  return first;
}

std::vector<std::string> decode_strings(const Bytes& data) {
  if (data.empty()) return {};
  const auto word = [&](size_t index) -> size_t {
    check(index < data.size() / 4, "the table of strings is cut short");
    uint32_t value;
    std::memcpy(&value, data.data() + 4 * index, 4);
    return value;
  };
  std::vector<std::string> strings;
  for (size_t i = 0, count = word(0); i < count; ++i) {
    const size_t begin = word(i + 1), end = word(i + 2);
    check(begin <= end && end <= data.size(), "string ", i, " lies outside its buffer");
    strings.emplace_back(data.view().substr(begin, end - begin));
  }
  return strings;
}

Bytes encode_strings(const std::vector<std::string>& strings) {
  std::vector<uint32_t> header = {static_cast<uint32_t>(strings.size())};
  std::string out(4 * (strings.size() + 2), '\0');
  header.push_back(static_cast<uint32_t>(out.size()));
  for (const std::string& string : strings) {
    out += string;
    check(out.size() <= INT32_MAX, "the strings of one tensor must take less than 2 GB");
    header.push_back(static_cast<uint32_t>(out.size()));
  }
  std::memcpy(out.data(), header.data(), 4 * header.size());
  return Bytes::copy(out);
}

float half_to_float(uint16_t half) {
  const uint32_t sign = uint32_t{half} >> 15 << 31, exponent = half >> 10 & 31, fraction = half & 1023;
  if (exponent == 0) return (sign ? -0x1p-24f : 0x1p-24f) * static_cast<float>(fraction);
  return std::bit_cast<float>(sign | (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
}

uint16_t float_to_half(float value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value), sign = bits >> 31 << 15, magnitude = bits & 0x7fffffff;
  if (std::isnan(value)) return static_cast<uint16_t>(sign | 0x7c00 | std::max(magnitude >> 13 & 1023, 1u));
  if (std::fabs(value) >= 65520.0f) return static_cast<uint16_t>(sign | 0x7c00);
  if (std::fabs(value) < 0x1p-14f) return static_cast<uint16_t>(sign | std::lrint(std::fabs(value) * 0x1p24f));
  const uint32_t rounded = magnitude + 0xfff + (magnitude >> 13 & 1);
  return static_cast<uint16_t>(sign | ((rounded >> 13) - (112 << 10)));
}

}  // namespace circleopt
