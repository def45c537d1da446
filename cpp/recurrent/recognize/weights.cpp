#include "recurrent/recognize/weights.h"

#include <algorithm>

#include "analysis/effects.h"
#include "interpreter/interpreter.h"
#include "ir/constants.h"
#include "support/decline.h"

namespace circleopt {
namespace {

constexpr int kDeepest = 5;

// The elements that may be computed. Stored ones pay for them, so that a tiny file cannot ask for gigabytes.
constexpr int64_t kFreeElements = 1 << 20, kElementsPerStoredByte = 32;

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

// A constant in `scratch` with the value of such a tensor.
Tensor* computed(const Tensor* tensor, Graph& scratch, bool& saw_half) {
  if (!tensor) return nullptr;
  saw_half |= tensor->type == TensorType::FLOAT16;
  Tensor* copy = scratch.add_tensor(*tensor);
  const Op* op = tensor->producer();
  if (!op) return copy;
  std::vector<Tensor*> inputs, outputs;
  for (const Tensor* input : op->inputs()) inputs.push_back(computed(input, scratch, saw_half));
  for (const Tensor* output : op->outputs()) outputs.push_back(scratch.add_tensor(*output));
  const std::vector<Array> results = evaluate(*scratch.add_op(*op, inputs, outputs));
  const Array& result = results[std::find(op->outputs().begin(), op->outputs().end(), tensor) - op->outputs().begin()];
  require(result.shape == tensor->shape, "a constant is not of its declared shape");
  copy->data = result.data;
  copy->sparsity = nullptr;
  return copy;
}

std::optional<Matrix> evaluate_matrix(const Tensor* tensor) {
  int64_t budget = kFreeElements;
  if (tensor->type != TensorType::FLOAT32 || !is_computed_from_constants(tensor, 0, budget)) return std::nullopt;
  Matrix matrix;
  Model scratch;
  const Tensor* constant = computed(tensor, *scratch.add_graph(), matrix.was_half);
  if (!constant->is_constant() || constant->data.empty()) return std::nullopt;
  matrix.data = constant->data;
  matrix.columns = matrix.row_stride = tensor->rank() ? tensor->shape.back() : 1;
  matrix.rows = element_count(tensor->shape) / matrix.columns;
  return matrix;
}

// The blocks' own data, if they lie one after the other in it.
std::optional<Bytes> as_one_piece(const std::vector<Matrix>& blocks) {
  int64_t end = blocks[0].offset;
  for (const Matrix& block : blocks) {
    if (block.data.data() != blocks[0].data.data() || block.offset != end || block.column_stride != 1 ||
        block.row_stride != block.columns || block.was_half)
      return std::nullopt;
    end += block.rows * block.columns;
  }
  return blocks[0].data.slice(blocks[0].offset * sizeof(float), (end - blocks[0].offset) * sizeof(float));
}

}  // namespace

Matrix Matrix::of(std::vector<float> values, int64_t rows, int64_t columns) {
  return {Bytes::adopt(std::move(values)), 0, rows, columns, columns, 1};
}

Matrix Matrix::block(int64_t first_row, int64_t row_count, int64_t first_column, int64_t column_count) const {
  require(first_row + row_count <= rows && first_column + column_count <= columns,
          "a constant is smaller than its use");
  return {data,       offset + first_row * row_stride + first_column * column_stride,
          row_count,  column_count,
          row_stride, column_stride,
          was_half};
}

Matrix Matrix::transposed() const { return {data, offset, columns, rows, column_stride, row_stride, was_half}; }

Matrix Matrix::scaled(const std::vector<float>& by_row) const {
  if (std::all_of(by_row.begin(), by_row.end(), [](float scale) { return scale == 1; })) return *this;
  std::vector<float> values;
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column) values.push_back(at(row, column) * by_row[row]);
  Matrix out = of(std::move(values), rows, columns);
  out.was_half = was_half;
  return out;
}

bool Matrix::operator==(const Matrix& other) const {
  if (rows != other.rows || columns != other.columns) return false;
  if (data.data() == other.data.data() && offset == other.offset && row_stride == other.row_stride &&
      column_stride == other.column_stride)
    return true;
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      if (at(row, column) != other.at(row, column)) return false;
  return true;
}

const std::optional<Matrix>& Constants::matrix(const Tensor* tensor) {
  const auto found = known_.find(tensor);
  return found != known_.end() ? found->second : known_[tensor] = evaluate_matrix(tensor);
}

Bytes WeightWriter::shared(Bytes data) {
  const size_t hash = std::hash<std::string_view>()(data.view());
  for (auto [entry, end] = written_.equal_range(hash); entry != end; ++entry)
    if (entry->second == data) return entry->second;
  return written_.emplace(hash, std::move(data))->second;
}

Tensor* WeightWriter::stacked(Builder& builder, const std::vector<Matrix>& blocks, bool keep_half) {
  const Shape shape = {blocks[0].rows * static_cast<int64_t>(blocks.size()), blocks[0].columns};
  if (const auto piece = as_one_piece(blocks)) return builder.constant(TensorType::FLOAT32, shape, *piece);
  std::vector<float> values;
  values.reserve(element_count(shape));
  for (const Matrix& block : blocks)
    for (int64_t row = 0; row < block.rows; ++row)
      for (int64_t column = 0; column < block.columns; ++column) values.push_back(block.at(row, column));
  const auto fits_half = [](float value) { return half_to_float(float_to_half(value)) == value; };
  if (!keep_half || !blocks[0].was_half || !std::all_of(values.begin(), values.end(), fits_half))
    return builder.constant(TensorType::FLOAT32, shape, shared(Bytes::adopt(std::move(values))));
  std::vector<uint16_t> halves(values.size());
  std::transform(values.begin(), values.end(), halves.begin(), float_to_half);
  return builder.op_like({.type = TensorType::FLOAT32}, OpCode::DEQUANTIZE,
                         {builder.constant(TensorType::FLOAT16, shape, shared(Bytes::adopt(std::move(halves))))});
}

}  // namespace circleopt
