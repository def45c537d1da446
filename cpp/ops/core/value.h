// A tensor's value, as shape rules and kernels see it.
#pragma once

#include <deque>

#include "ir/tensor.h"

namespace circleopt {

struct TensorList;

// Elements are dense and row-major, and every type has a fixed size, so that a kernel which only moves them serves all:
// a STRING element is a `const std::string*` into a StringPool, and a 4-bit element takes a whole (u)int8.
// The exception is a sparse constant, whose `data` is as stored, `stored_bytes` long; only kReadsSparse kernels see
// one.
struct Value {
  TensorType type = TensorType::FLOAT32;
  Shape shape;
  const Tensor* tensor = nullptr;  // its name and quantization
  void* data = nullptr;            // a kernel writes only to its outputs and to variable tensors
  bool has_data = false;           // false in a shape rule, for what is not known before the model runs
  bool is_constant = false;        // the same in every run, so a kernel may keep it packed
  size_t stored_bytes = 0;
  std::shared_ptr<TensorList> list;  // of a VARIANT

  size_t rank() const { return shape.size(); }
  int64_t count() const { return element_count(shape); }
  size_t byte_size() const;
  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
  // Null unless it has scales.
  const Quantization* quantization() const {
    return tensor && tensor->quantization && !tensor->quantization->scale.empty() ? tensor->quantization.get()
                                                                                  : nullptr;
  }
};

size_t element_size(TensorType type);  // in a Value; a type that no Value can hold is an Error

using StringPool = std::deque<std::string>;

// A Value that owns its elements.
struct Array {
  TensorType type = TensorType::FLOAT32;
  Shape shape;
  Bytes data;  // as in a file: strings are encoded, and 4-bit elements packed
};

Array to_array(const Value& value);

// A view of an array or a constant. `keep` and `strings` take what must be unpacked for it.
Value to_value(const Array& array, std::vector<Bytes>& keep, StringPool& strings);
Value constant_value(const Tensor& tensor, std::vector<Bytes>& keep, StringPool& strings);

}  // namespace circleopt
