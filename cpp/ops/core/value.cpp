#include "ops/core/value.h"

#include "ir/constants.h"

namespace circleopt {
namespace {

bool is_nibble(TensorType type) { return type == TensorType::INT4 || type == TensorType::UINT4; }

Bytes unpack_nibbles(const Array& array, size_t count) {
  std::vector<int8_t> elements(count);
  for (size_t i = 0; i < count; ++i) {
    const int nibble = array.data.data()[i / 2] >> (i % 2 * 4) & 15;
    elements[i] = static_cast<int8_t>(array.type == TensorType::INT4 && nibble > 7 ? nibble - 16 : nibble);
  }
  return Bytes::adopt(std::move(elements));
}

Bytes string_handles(const Array& array, StringPool& strings) {
  std::vector<const std::string*> handles;
  for (std::string& string : decode_strings(array.data)) handles.push_back(&strings.emplace_back(std::move(string)));
  return Bytes::adopt(std::move(handles));
}

}  // namespace

size_t element_size(TensorType type) {
  if (type == TensorType::STRING || type == TensorType::RESOURCE) return sizeof(void*);
  if (type == TensorType::VARIANT) return 0;
  if (is_nibble(type)) return 1;
  check(bit_width(type) >= 8, "the interpreter cannot hold ", type, " tensors");
  return bit_width(type) / 8;
}

size_t Value::byte_size() const { return count() * element_size(type); }

Array to_array(const Value& value) {
  check(value.type != TensorType::VARIANT && value.type != TensorType::RESOURCE, "a ", value.type, " is not an array");
  const size_t count = value.count();
  if (value.type == TensorType::STRING) {
    std::vector<std::string> strings;
    for (const std::string* handle : std::span(value.as<const std::string*>(), count))
      strings.push_back(handle ? *handle : "");
    return {value.type, value.shape, encode_strings(strings)};
  }
  if (!is_nibble(value.type)) return {value.type, value.shape, Bytes::copy(value.data, value.byte_size())};
  std::vector<uint8_t> packed((count + 1) / 2);
  for (size_t i = 0; i < count; ++i) packed[i / 2] |= (value.as<uint8_t>()[i] & 15) << (i % 2 * 4);
  return {value.type, value.shape, Bytes::adopt(std::move(packed))};
}

Value to_value(const Array& array, std::vector<Bytes>& keep, StringPool& strings) {
  Value value;
  value.type = array.type;
  value.shape = array.shape;
  value.has_data = true;
  check(is_static(array.shape), "an array cannot have the shape ", array.shape);
  check(array.type != TensorType::VARIANT && array.type != TensorType::RESOURCE, "a ", array.type, " is not an array");
  const Bytes* data = &array.data;
  if (array.type == TensorType::STRING) {
    data = &keep.emplace_back(string_handles(array, strings));
  } else if (is_nibble(array.type) && static_cast<int64_t>(array.data.size()) == (value.count() + 1) / 2) {
    data = &keep.emplace_back(unpack_nibbles(array, value.count()));
  }
  check(data->size() == value.byte_size(), "the data does not fit ", array.type, " ", array.shape);
  value.data = const_cast<uint8_t*>(data->data());
  return value;
}

Value constant_value(const Tensor& tensor, std::vector<Bytes>& keep, StringPool& strings) {
  if (tensor.compression != CompressionType::NONE) fail("tensor ", quote(tensor.name), " is compressed");
  Value value;
  if (tensor.sparsity) {
    check(is_static(tensor.shape), "a sparse constant cannot have the shape ", tensor.shape);
    value.type = tensor.type;
    value.shape = tensor.shape;
    value.data = const_cast<uint8_t*>(tensor.data.data());
    value.stored_bytes = tensor.data.size();
  } else {
    value = to_value({tensor.type, tensor.shape, tensor.data}, keep, strings);
    value.is_constant = true;
  }
  value.tensor = &tensor;
  return value;
}

}  // namespace circleopt
