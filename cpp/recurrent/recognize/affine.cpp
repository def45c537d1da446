// The tracer of affine.h: one case for sums, one for products with constants, and one for matmuls.
//
//   x -> FULLY_CONNECTED(W, b) -> MUL(2) -> SUB(1) -> y    =>    y = 2 * (W x + b) - 1
#include "recurrent/recognize/affine.h"

#include <algorithm>
#include <cmath>

#include "support/limits.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

// Of tracing one cell, which also bounds the recursion. Past it every value is a source, which is always true.
constexpr int kMaxSteps = 600;
constexpr int kMaxScalings = 4;
constexpr float kMaxFoldedShift = 8;

Floats matrix_times(const Matrix& matrix, const Floats& column) {
  Floats out(matrix.rows);
  if (all_are(column, 0)) return out;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    double sum = 0;
    for (int64_t k = 0; k < matrix.columns; ++k) sum += double{matrix.at(row, k)} * column[k];
    out[row] = static_cast<float>(sum);
  }
  return out;
}

double stored_bytes(const Matrix& matrix) {
  return matrix.bytes_per_weight * static_cast<double>(matrix.rows * matrix.columns);
}

// outer * (scale * weights), where the term's weights are the identity if it has none.
Matrix composed(const Matrix& outer, const Term& inner) {
  const int64_t columns = inner.source.width;
  Floats values;
  for (int64_t row = 0; row < outer.rows; ++row) {
    poll_interrupt();
    std::vector<double> sums(columns);
    for (int64_t k = 0; k < outer.columns; ++k) {
      const double factor = double{outer.at(row, k)} * inner.scale[k];
      if (!inner.weights) sums[k] = factor;
      for (int64_t column = 0; inner.weights && column < columns; ++column)
        sums[column] += factor * inner.weights->at(k, column);
    }
    values.insert(values.end(), sums.begin(), sums.end());
  }
  Matrix result = Matrix::of(std::move(values), outer.rows, columns);
  // The gates share the inner matrix, so it is not counted for each.
  result.bytes_per_weight = stored_bytes(outer) / static_cast<double>(outer.rows * columns);
  return result;
}

}  // namespace

Floats plus(Floats a, const Floats& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] += b[i];
  return a;
}

Floats times(Floats a, const Floats& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] *= b[i];
  return a;
}

bool is_matmul(const Op* op) { return op && (op->code == FULLY_CONNECTED || op->code == BATCH_MATMUL); }

AffineMap AffineMap::of(const Region& source) { return {{{source, Floats(source.width, 1)}}, Floats(source.width, 0)}; }

void AffineMap::add(const AffineMap& other) {
  terms.insert(terms.end(), other.terms.begin(), other.terms.end());
  constant = plus(std::move(constant), other.constant);
}

void AffineMap::multiply(const Floats& factor) {
  for (Term& term : terms) term.scale = times(std::move(term.scale), factor);
  constant = times(std::move(constant), factor);
}

bool AffineMap::has_matmul() const {
  return std::any_of(terms.begin(), terms.end(), [](const Term& term) { return term.weights.has_value(); });
}

const Region* AffineMap::as_plain_region() const {
  const bool is_plain = terms.size() == 1 && !terms[0].weights && all_are(terms[0].scale, 1) && all_are(constant, 0);
  return is_plain ? &terms[0].source : nullptr;
}

void AffineTracer::restart(std::vector<Region> states) {
  states_ = std::move(states);
  budget_ = kMaxSteps;
}

bool AffineTracer::is_state(const Region& region) const {
  return std::find(states_.begin(), states_.end(), region) != states_.end();
}

const Op* AffineTracer::arithmetic_at(const Region& region) const {
  return region.tensor->type == TensorType::FLOAT32 && !is_state(region) ? region.op() : nullptr;
}

AffineMap AffineTracer::trace(const Region& value) {
  const Region region = origin_of(value);
  if (--budget_ <= 0) return AffineMap::of(region);
  if (auto elsewhere = look_elsewhere ? look_elsewhere(region) : std::nullopt) return std::move(*elsewhere);
  if (auto product = trace_matmul(region)) return std::move(*product);
  const std::optional<AffineMap> sum = as_sum(region);
  if (!sum) return AffineMap::of(region);
  AffineMap result = {{}, sum->constant};
  for (const Term& term : sum->terms) {
    AffineMap part = trace(term.source);
    part.multiply(term.scale);
    result.add(part);
  }
  return result;
}

std::optional<Floats> AffineTracer::constant_row(Tensor* operand, const Region& result) {
  if (same_rows(*operand, *result.tensor) && is_state(origin_of(result.on(operand)))) return std::nullopt;
  // Keras leaves a dropout mask of ones in the step, in the shape of the batch.
  const Op* fill = Region::whole(operand).op();
  if (fill && (fill->code == FILL || fill->code == BROADCAST_TO)) operand = fill->input(fill->code == FILL ? 1 : 0);
  const std::optional<Matrix>& matrix = constants_.matrix(operand);
  if (!matrix || (matrix->columns != 1 && matrix->columns < result.begin + result.width)) return std::nullopt;
  Floats row(result.width);
  for (int64_t i = 0; i < result.width; ++i) {
    const int64_t column = matrix->columns == 1 ? 0 : result.begin + i;
    row[i] = matrix->at(0, column);
    for (int64_t r = 0; r < matrix->rows; ++r)
      if (matrix->at(r, column) != row[i] || !std::isfinite(row[i])) return std::nullopt;
  }
  return row;
}

std::optional<AffineMap> AffineTracer::operand_of(Tensor* operand, const Region& result) {
  if (auto row = constant_row(operand, result)) return AffineMap{{}, std::move(*row)};
  if (!same_rows(*operand, *result.tensor)) return std::nullopt;
  return AffineMap::of(origin_of(result.on(operand)));
}

std::optional<AffineMap> AffineTracer::as_sum(const Region& region) {
  const Op* op = arithmetic_at(region);
  if (!op) return std::nullopt;
  if (op->code == MUL || op->code == DIV) return as_scaling(*op, region);
  if (op->code != ADD && op->code != ADD_N && op->code != SUB && op->code != NEG) return std::nullopt;
  AffineMap sum = {{}, Floats(region.width, 0)};
  for (size_t i = 0; i < (op->code == ADD_N ? op->inputs().size() : op->code == NEG ? 1 : 2); ++i) {
    std::optional<AffineMap> part = operand_of(op->input(i), region);
    if (!part) return std::nullopt;
    if (op->code == NEG || (op->code == SUB && i == 1)) part->multiply(Floats(region.width, -1));
    sum.add(*part);
  }
  return sum;
}

std::optional<AffineMap> AffineTracer::as_scaling(const Op& op, const Region& region) {
  for (size_t side = op.code == DIV ? 1 : 0; side < 2; ++side) {
    std::optional<Floats> factor = constant_row(op.input(side), region);
    if (!factor) continue;
    for (float& value : *factor) {
      if (op.code == DIV) value = 1 / value;
      if (!std::isfinite(value)) return std::nullopt;
    }
    std::optional<AffineMap> scaled = operand_of(op.input(1 - side), region);
    if (scaled) scaled->multiply(*factor);
    return scaled;
  }
  return std::nullopt;
}

AffineMap AffineTracer::as_scaled_source(const Region& region) {
  AffineMap result = AffineMap::of(origin_of(region));
  for (int step = 0; step < kMaxScalings; ++step) {
    std::optional<AffineMap> sum = as_sum(result.terms[0].source);
    if (!sum || sum->terms.size() != 1) break;
    sum->multiply(result.terms[0].scale);
    sum->add({{}, result.constant});
    result = std::move(*sum);
  }
  return result;
}

std::optional<std::pair<Region, Region>> AffineTracer::as_product(const Region& region) {
  const Op* op = arithmetic_at(region);
  if (!op || op->code != MUL || !same_rows(*op->input(0), *region.tensor) || !same_rows(*op->input(1), *region.tensor))
    return std::nullopt;
  return std::pair(origin_of(region.on(op->input(0))), origin_of(region.on(op->input(1))));
}

std::optional<AffineMap> AffineTracer::trace_matmul(const Region& region) {
  const Op* op = arithmetic_at(region);
  if (!is_matmul(op)) return std::nullopt;
  Tensor* input = op->input(0);
  const bool is_batched = op->code == BATCH_MATMUL;
  if (input->type != TensorType::FLOAT32 || input->rank() == 0 || input->is_variable ||
      op->int_option(is_batched ? "adj_x" : "weights_format"))
    return std::nullopt;
  std::optional<Matrix> weights = constants_.weights(op->input(1), is_batched && !op->int_option("adj_y"));
  if (!weights || !dims_fit(input->shape.back(), weights->columns)) return std::nullopt;
  weights->asymmetric_inputs = weights->is_hybrid && op->int_option("asymmetric_quantize_inputs");

  std::optional<Floats> bias = Floats(region.width, 0);
  if (!is_batched && op->input(2)) {
    const bool is_one_row = element_count(op->input(2)->shape) == weights->rows;
    bias = is_one_row && op->input(2)->rank() == 1 ? constant_row(op->input(2), region) : std::nullopt;
  }
  if (!bias) return std::nullopt;
  AffineMap result = matmul(weights->block(region.begin, region.width, 0, weights->columns),
                            origin_of({input, 0, weights->columns, region.rows}));
  // The bias stays with its matmul, since a GRU has one for each.
  result.terms[0].bias = plus(std::move(result.terms[0].bias), *bias);
  return result;
}

// weights * input, as one term.
AffineMap AffineTracer::matmul(const Matrix& weights, const Region& input) {
  const Floats ones(weights.rows, 1);
  const Floats zeros(weights.rows, 0);
  const AffineMap as_it_is = {{{input, ones, weights, zeros}}, zeros};
  // Even with kStop, a product with a dropout mask of ones is looked through.
  const bool composes = at_matmul_ == AtMatmul::kCompose;
  const AffineMap inner = composes ? trace(input) : as_scaled_source(input);
  if (const Region* source = inner.as_plain_region()) return {{{*source, ones, weights, zeros}}, zeros};
  if (!composes) return as_it_is;
  // A product of INT8 weights would not be INT8.
  if (inner.terms.size() != 1 || weights.type == TensorType::INT8) return as_it_is;
  const Term& term = inner.terms[0];
  if (term.weights && term.weights->type == TensorType::INT8) return as_it_is;
  // W x - W mean loses the digits that x - mean keeps, if the mean is large.
  const auto is_large = [](float shift) { return std::fabs(shift) > kMaxFoldedShift; };
  if (!term.weights && std::any_of(inner.constant.begin(), inner.constant.end(), is_large)) return as_it_is;
  const Floats offset = term.weights ? plus(times(term.bias, term.scale), inner.constant) : inner.constant;
  return {{{term.source, ones, composed(weights, term), matrix_times(weights, offset)}}, zeros};
}

}  // namespace circleopt
