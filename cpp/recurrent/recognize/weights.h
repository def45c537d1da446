// The weights of recurrent cells: read from constants in any spelling, and written as a fused operator's operands.
#pragma once

#include <unordered_map>

#include "rewrite/builder.h"

namespace circleopt {

// A view of floats: [rows, columns] at any strides.
struct Matrix {
  Bytes data;
  int64_t offset = 0, rows = 0, columns = 0, row_stride = 0, column_stride = 1;
  bool was_half = false;  // the model stores it as float16

  static Matrix of(std::vector<float> values, int64_t rows, int64_t columns);
  float at(int64_t row, int64_t column) const {
    return data.as<float>()[offset + row * row_stride + column * column_stride];
  }
  Matrix block(int64_t first_row, int64_t row_count, int64_t first_column, int64_t column_count) const;
  Matrix transposed() const;
  Matrix scaled(const std::vector<float>& by_row) const;
  bool operator==(const Matrix& other) const;  // by value
};

// Evaluates what a model computes from constants alone: float16 weights, and slices and transposes of weights.
class Constants {
 public:
  // As [all leading dimensions, last dimension]. Nothing if it depends on an input, or is not float32.
  const std::optional<Matrix>& matrix(const Tensor* tensor);

 private:
  std::unordered_map<const Tensor*, std::optional<Matrix>> known_;
};

// Writes weights so that equal ones share their data, as those of a layer that is called twice did.
class WeightWriter {
 public:
  // The blocks, one below the other. With `keep_half`, float16 weights stay so, behind a DEQUANTIZE.
  Tensor* stacked(Builder& builder, const std::vector<Matrix>& blocks, bool keep_half);

 private:
  Bytes shared(Bytes data);
  std::unordered_multimap<size_t, Bytes> written_;
};

}  // namespace circleopt
