// Reads and writes weights, as weights.h shows.
//
//   FLOAT16 constant -> DEQUANTIZE -> TRANSPOSE -> matmul    =>    FLOAT16 constant -> circleopt.recurrent
#include "recurrent/recognize/weights.h"

#include <algorithm>
#include <cmath>

#include "analysis/effects.h"
#include "ir/constants.h"
#include "rewrite/views.h"
#include "support/decline.h"

namespace circleopt {
namespace {

using enum TensorType;

constexpr int kDeepest = 5;

// The elements that may be computed. Stored ones pay for them, so that a tiny file cannot ask for gigabytes.
constexpr int64_t kFreeElements = 1 << 20;
constexpr int64_t kElementsPerStoredByte = 32;

bool is_computed_from_constants(const Tensor* tensor, int depth, int64_t& budget) {
  if (!tensor) return true;
  budget += kElementsPerStoredByte * static_cast<int64_t>(tensor->data.size());
  if (tensor->is_stored()) return !tensor->is_quantized();
  const Op* op = tensor->producer();
  if (!op || !op->is_checked || depth == kDeepest || !op->callees.empty() || op->inputs().size() > 8) return false;
  for (const Tensor* input : op->inputs())
    if (!is_computed_from_constants(input, depth + 1, budget)) return false;
  for (const Tensor* output : op->outputs())
    if (!output->has_static_shape() || (budget -= element_count(output->shape)) < 0) return false;
  return is_pure(*op);
}

// A constant in `scratch` with the value of such a tensor. `stored` becomes the type that it is dequantized from.
Tensor* computed(const Tensor* tensor, Graph& scratch, TensorType& stored) {
  if (!tensor) return nullptr;
  Tensor* copy = scratch.add_tensor(*tensor);
  const Op* op = tensor->producer();
  if (!op) return copy;
  if (op->code == OpCode::DEQUANTIZE) stored = op->input(0)->type;
  std::vector<Tensor*> inputs, outputs;
  for (const Tensor* input : op->inputs()) inputs.push_back(computed(input, scratch, stored));
  for (const Tensor* output : op->outputs()) outputs.push_back(scratch.add_tensor(*output));
  const std::vector<Array> results = evaluate_or_decline(*scratch.add_op(*op, inputs, outputs));
  const Array& result = results[std::find(op->outputs().begin(), op->outputs().end(), tensor) - op->outputs().begin()];
  require(result.shape == tensor->shape, "a constant is not of its declared shape");
  copy->data = result.data;
  copy->sparsity = nullptr;
  return copy;
}

std::optional<Matrix> view_of(const Tensor& constant) {
  if (!constant.is_constant() || constant.data.empty()) return std::nullopt;
  Matrix matrix = {.data = constant.data, .type = constant.type, .bytes_per_weight = bit_width(constant.type) / 8.0};
  matrix.columns = constant.rank() ? constant.shape.back() : 1;
  matrix.row_stride = matrix.columns;
  matrix.rows = element_count(constant.shape) / matrix.columns;
  return matrix;
}

// Calls `convert(block, row, column)` for each weight.
template <class T, class Convert>
Bytes gathered(const std::vector<Matrix>& blocks, const Convert& convert) {
  std::vector<T> values;
  values.reserve(blocks.size() * blocks[0].rows * blocks[0].columns);
  for (const Matrix& block : blocks)
    for (int64_t row = 0; row < block.rows; ++row)
      for (int64_t column = 0; column < block.columns; ++column) values.push_back(convert(block, row, column));
  return Bytes::adopt(std::move(values));
}

Bytes as_halves(const std::vector<Matrix>& blocks) {
  return gathered<uint16_t>(
      blocks, [](const Matrix& block, int64_t row, int64_t column) { return float_to_half(block.at(row, column)); });
}

bool fits_half(const Matrix& matrix) {
  if (matrix.type == FLOAT16 && matrix.row_scales.empty()) return true;
  for (int64_t row = 0; row < matrix.rows; ++row)
    for (int64_t column = 0; column < matrix.columns; ++column)
      if (half_to_float(float_to_half(matrix.at(row, column))) != matrix.at(row, column)) return false;
  return true;
}

// A stored scale is positive, so a row with a negative factor is negated, and -128 cannot be.
bool fits_int8(const Matrix& matrix) {
  if (!matrix.is_hybrid) return false;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    if (matrix.scale(row) > 0) continue;
    for (int64_t column = 0; column < matrix.columns; ++column)
      if (matrix.unscaled(row, column) == INT8_MIN) return false;
  }
  return true;
}

std::optional<Matrix> evaluate_matrix(const Tensor* tensor) {
  if (tensor->type != FLOAT32) return std::nullopt;
  if (const Tensor* half = float16_source(tensor)) return view_of(*half);
  if (tensor->is_stored()) return view_of(*tensor);
  int64_t budget = kFreeElements;
  if (!is_computed_from_constants(tensor, 0, budget)) return std::nullopt;
  Model scratch;
  TensorType stored = FLOAT32;
  std::optional<Matrix> matrix = view_of(*computed(tensor, *scratch.add_graph(), stored));
  if (!matrix) return std::nullopt;
  matrix->bytes_per_weight = bit_width(stored) / 8.0;
  if (stored == FLOAT16 && fits_half(*matrix)) {
    matrix->data = as_halves({*matrix});
    matrix->type = FLOAT16;
  }
  return matrix;
}

// One scale for each of `outputs`, if the tensor is symmetric INT8 with one scale, or one for each along `axis`.
std::optional<Floats> int8_scales(const Tensor& tensor, int64_t outputs, size_t axis) {
  if (!tensor.is_quantized() || tensor.quantization->details != Quantization::Details::kNone) return std::nullopt;
  const Quantization& quantization = *tensor.quantization;
  for (int64_t zero_point : quantization.zero_point)
    if (zero_point != 0) return std::nullopt;
  for (float scale : quantization.scale)
    if (!std::isfinite(scale)) return std::nullopt;
  if (quantization.scale.size() == 1) return Floats(outputs, quantization.scale[0]);
  if (std::ssize(quantization.scale) != outputs || quantization.quantized_dimension != static_cast<int32_t>(axis))
    return std::nullopt;
  return quantization.scale;
}

// The blocks' own data, if they lie one after the other in it and need no arithmetic.
std::optional<Bytes> as_one_piece(const std::vector<Matrix>& blocks, TensorType type) {
  const auto is_positive = [](float scale) { return scale > 0; };
  int64_t end = blocks[0].offset;
  for (const Matrix& block : blocks) {
    const Floats& scales = block.row_scales;
    if (block.type != type || !(type == INT8 ? std::all_of(scales.begin(), scales.end(), is_positive) : scales.empty()))
      return std::nullopt;
    if (block.data.data() != blocks[0].data.data() || block.offset != end || block.column_stride != 1 ||
        block.row_stride != block.columns)
      return std::nullopt;
    end += block.rows * block.columns;
  }
  const int64_t size = bit_width(type) / 8;
  return blocks[0].data.slice(blocks[0].offset * size, (end - blocks[0].offset) * size);
}

Bytes converted(const std::vector<Matrix>& blocks, TensorType type) {
  if (type == FLOAT16) return as_halves(blocks);
  if (type == FLOAT32)
    return gathered<float>(blocks,
                           [](const Matrix& block, int64_t row, int64_t column) { return block.at(row, column); });
  return gathered<int8_t>(blocks, [](const Matrix& block, int64_t row, int64_t column) {
    const int sign = (block.scale(row) > 0) - (block.scale(row) < 0);
    return static_cast<int8_t>(sign * static_cast<int>(block.unscaled(row, column)));
  });
}

std::shared_ptr<const Quantization> quantization_of(const std::vector<Matrix>& blocks) {
  Quantization quantization;
  for (const Matrix& block : blocks)
    for (int64_t row = 0; row < block.rows; ++row)
      quantization.scale.push_back(block.scale(row) == 0 ? 1 : std::fabs(block.scale(row)));
  if (all_are(quantization.scale, quantization.scale[0])) quantization.scale.resize(1);
  quantization.zero_point.resize(quantization.scale.size());
  return std::make_shared<const Quantization>(std::move(quantization));
}

}  // namespace

bool all_are(const Floats& values, float wanted) {
  return std::all_of(values.begin(), values.end(), [=](float value) { return value == wanted; });
}

Matrix Matrix::of(Floats values, int64_t rows, int64_t columns) {
  return {.data = Bytes::adopt(std::move(values)), .rows = rows, .columns = columns, .row_stride = columns};
}

float Matrix::unscaled(int64_t row, int64_t column) const {
  const int64_t index = offset + row * row_stride + column * column_stride;
  if (type == FLOAT32) return data.as<float>()[index];
  return type == INT8 ? data.as<int8_t>()[index] : half_to_float(data.as<uint16_t>()[index]);
}

Matrix Matrix::block(int64_t first_row, int64_t row_count, int64_t first_column, int64_t column_count) const {
  require(first_row + row_count <= rows && first_column + column_count <= columns,
          "a constant is smaller than its use");
  Matrix part = *this;
  part.offset += first_row * row_stride + first_column * column_stride;
  part.rows = row_count;
  part.columns = column_count;
  if (!row_scales.empty())
    part.row_scales.assign(row_scales.begin() + first_row, row_scales.begin() + first_row + row_count);
  return part;
}

Matrix Matrix::scaled(const Floats& by_row) const {
  if (all_are(by_row, 1)) return *this;
  Matrix result = *this;
  result.row_scales = by_row;
  for (int64_t row = 0; row < rows; ++row) result.row_scales[row] *= scale(row);
  return result;
}

bool Matrix::operator==(const Matrix& other) const {
  if (rows != other.rows || columns != other.columns) return false;
  if (data.data() == other.data.data() && type == other.type && offset == other.offset &&
      row_stride == other.row_stride && column_stride == other.column_stride && row_scales == other.row_scales)
    return true;
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      if (!(std::fabs(at(row, column) - other.at(row, column)) <= 3e-7f * std::fabs(at(row, column)))) return false;
  return true;
}

TensorType common_type(const std::vector<Matrix>& blocks) {
  const auto stays_half = [](const Matrix& block) { return block.type == FLOAT16 && fits_half(block); };
  if (std::all_of(blocks.begin(), blocks.end(), fits_int8)) return INT8;
  return std::all_of(blocks.begin(), blocks.end(), stays_half) ? FLOAT16 : FLOAT32;
}

const std::optional<Matrix>& Constants::matrix(const Tensor* tensor) {
  const auto found = known_.find(tensor);
  return found != known_.end() ? found->second : known_[tensor] = evaluate_matrix(tensor);
}

std::optional<Matrix> Constants::weights(const Tensor* tensor, bool is_transposed) {
  const bool is_hybrid = tensor->type == INT8;
  const Op* op = tensor->producer();
  if (op && op->is_checked && op->code == OpCode::DEQUANTIZE && op->input(0)->type == INT8) tensor = op->input(0);
  std::optional<Matrix> weights = tensor->type == INT8 ? view_of(*tensor) : matrix(tensor);
  if (!weights || tensor->rank() < 2 || weights->rows != tensor->shape[tensor->rank() - 2]) return std::nullopt;
  if (is_transposed) {
    std::swap(weights->rows, weights->columns);
    std::swap(weights->row_stride, weights->column_stride);
  }
  if (tensor->type != INT8) return weights;
  std::optional<Floats> scales = int8_scales(*tensor, weights->rows, tensor->rank() - (is_transposed ? 1 : 2));
  if (!scales) return std::nullopt;
  weights->row_scales = std::move(*scales);
  weights->is_hybrid = is_hybrid;
  return weights;
}

bool is_zero(const Tensor* tensor) {
  using enum BuiltinOperator;
  for (const Op* op = tensor->producer(); op && op->is_checked; op = tensor->producer()) {
    if (op->code == ZEROS_LIKE) return true;
    const bool repeats = op->code == BROADCAST_TO || op->code == TILE || op->code == RESHAPE || op->code == EXPAND_DIMS;
    if (!repeats && op->code != FILL) break;
    tensor = op->input(repeats ? 0 : 1);
  }
  const std::optional<Matrix> matrix = evaluate_matrix(tensor);
  if (!matrix) return false;
  for (int64_t row = 0; row < matrix->rows; ++row)
    for (int64_t column = 0; column < matrix->columns; ++column)
      if (matrix->at(row, column) != 0) return false;
  return true;
}

Bytes WeightWriter::shared(Bytes data) {
  const size_t hash = std::hash<std::string_view>()(data.view());
  for (auto [entry, end] = written_.equal_range(hash); entry != end; ++entry)
    if (entry->second == data) return entry->second;
  return written_.emplace(hash, std::move(data))->second;
}

Tensor* WeightWriter::stacked(Builder& builder, const std::vector<Matrix>& blocks) {
  const TensorType type = common_type(blocks);
  const std::optional<Bytes> piece = as_one_piece(blocks, type);
  Tensor* weights = builder.constant(type, {blocks[0].rows * std::ssize(blocks), blocks[0].columns},
                                     piece ? *piece : shared(converted(blocks, type)));
  if (type == INT8) weights->quantization = quantization_of(blocks);
  return weights;
}

}  // namespace circleopt
