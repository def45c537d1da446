// The weights of recurrent cells: views of the model's constants, in the type in which the model stores them, and the
// one matrix that a layer wants for all its gates.
//
//   Wz -> FULLY_CONNECTED,  Wr -> FULLY_CONNECTED,  Wn -> FULLY_CONNECTED    =>    [Wz; Wr; Wn] -> circleopt.recurrent
#pragma once

#include <unordered_map>

#include "rewrite/builder.h"

namespace circleopt {

using Floats = std::vector<float>;

bool all_are(const Floats& values, float wanted);

// A view of [rows, columns] at any strides, with a factor for each row.
struct Matrix {
  Bytes data;
  int64_t offset = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;
  TensorType type = TensorType::FLOAT32;    // of `data`: FLOAT32, FLOAT16 or INT8
  Floats row_scales = {};                   // empty if all are 1
  double bytes_per_weight = sizeof(float);  // what the model's file spends on it
  bool is_hybrid = false;                   // it is INT8, and its matmul may round the input to 8 bits too
  bool asymmetric_inputs = false;           // how it rounds

  static Matrix of(Floats values, int64_t rows, int64_t columns);
  float unscaled(int64_t row, int64_t column) const;
  float scale(int64_t row) const { return row_scales.empty() ? 1 : row_scales[row]; }
  float at(int64_t row, int64_t column) const { return unscaled(row, column) * scale(row); }
  Matrix block(int64_t first_row, int64_t row_count, int64_t first_column, int64_t column_count) const;
  Matrix scaled(const Floats& by_row) const;
  bool operator==(const Matrix& other) const;  // by value, up to rounding
};

// The type of the matrix that holds all of `blocks` exactly.
TensorType common_type(const std::vector<Matrix>& blocks);

// Evaluates what a model computes from constants alone, such as slices and transposes of weights.
class Constants {
 public:
  // As [all leading dimensions, last dimension]. Nothing if it depends on an input, or is not FLOAT32.
  const std::optional<Matrix>& matrix(const Tensor* tensor);
  // The same as [outputs, inputs], for the weights of a matmul, which may also be symmetric INT8.
  std::optional<Matrix> weights(const Tensor* tensor, bool is_transposed = false);

 private:
  std::unordered_map<const Tensor*, std::optional<Matrix>> known_;
};

// Every element is provably 0, whatever the shape.
bool is_zero(const Tensor* tensor);

// Writes weights so that equal ones share their data, as those of a layer that is called twice did.
class WeightWriter {
 public:
  // The blocks, one below the other, as a constant of their common_type().
  Tensor* stacked(Builder& builder, const std::vector<Matrix>& blocks);

 private:
  Bytes shared(Bytes data);
  std::unordered_multimap<size_t, Bytes> written_;
};

}  // namespace circleopt
