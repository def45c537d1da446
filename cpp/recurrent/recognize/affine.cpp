#include "recurrent/recognize/affine.h"

#include <algorithm>
#include <cmath>

#include "support/decline.h"
#include "support/limits.h"

namespace circleopt {
namespace {

constexpr int kMaxSteps = 400;  // of following one cell; it also bounds the recursion
constexpr size_t kMaxMonomials = 32;
constexpr int64_t kWidest = 1 << 20;
constexpr char kTooIntricate[] = "its cell is too intricate to be a GRU or an LSTM";

bool all_are(const Floats& values, float wanted) {
  return std::all_of(values.begin(), values.end(), [=](float value) { return value == wanted; });
}

AffineMap plain(const Region& region) { return {{{region, Floats(region.width, 1)}}, Floats(region.width, 0)}; }

void add_to(Polynomial& sum, std::vector<size_t> factors, const Floats& coefficient) {
  std::sort(factors.begin(), factors.end());
  Floats& total = sum.try_emplace(factors, coefficient.size(), 0.0f).first->second;
  for (size_t i = 0; i < total.size(); ++i) total[i] += coefficient[i];
  if (all_are(total, 0)) sum.erase(factors);
  require(sum.size() <= kMaxMonomials, kTooIntricate);
}

Floats times(Floats a, const Floats& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] *= b[i];
  return a;
}

Floats times(const Matrix& matrix, const Floats& column) {
  Floats out(matrix.rows);
  if (all_are(column, 0)) return out;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    double sum = 0;
    for (int64_t k = 0; k < matrix.columns; ++k) sum += double{matrix.at(row, k)} * column[k];
    out[row] = static_cast<float>(sum);
  }
  return out;
}

Matrix times(const Matrix& outer, const Matrix& inner) {
  Floats values;
  const Matrix columns = inner.transposed();
  for (int64_t row = 0; row < outer.rows; ++row) {
    poll_interrupt();
    Floats left(outer.columns);
    for (int64_t k = 0; k < outer.columns; ++k) left[k] = outer.at(row, k);
    const Floats product = times(columns, left);
    values.insert(values.end(), product.begin(), product.end());
  }
  return Matrix::of(std::move(values), outer.rows, inner.columns);
}

}  // namespace

void AffineMap::add(const AffineMap& other) {
  terms.insert(terms.end(), other.terms.begin(), other.terms.end());
  for (size_t i = 0; i < constant.size(); ++i) constant[i] += other.constant[i];
}

void AffineMap::multiply(const Floats& factor) {
  for (Term& term : terms) term.scale = times(term.scale, factor);
  constant = times(constant, factor);
}

const Region* AffineMap::as_plain_region() const {
  const bool is_plain = terms.size() == 1 && !terms[0].weights && all_are(terms[0].scale, 1) && all_are(constant, 0);
  return is_plain ? &terms[0].source : nullptr;
}

void Follower::restart(const Tensor* state) {
  state_ = state;
  budget_ = kMaxSteps;
  visited.clear();
}

AffineMap Follower::follow(const Region& region) {
  require(--budget_ > 0, kTooIntricate);
  require(region.width > 0 && region.width <= kWidest, "its number of units is not known");
  if (auto elsewhere = look_elsewhere ? look_elsewhere(region) : std::nullopt) return *elsewhere;
  const Op* op = region.tensor->producer();
  if (region.tensor == state_ || !op || !op->is_checked || region.tensor->type != TensorType::FLOAT32)
    return plain(region);
  visited.push_back(op);
  if (op->activation() != Activation::NONE) return plain(region);
  if (const auto inner = look_through_layout(region)) return follow(*inner);
  std::optional<AffineMap> result;
  switch (op->code) {
    using enum BuiltinOperator;
    case ADD:
    case ADD_N:
    case SUB:
    case NEG:
      result = follow_sum(*op, region);
      break;
    case MUL:
      result = follow_scaling(*op, region);
      break;
    case FULLY_CONNECTED:
    case BATCH_MATMUL:
      result = follow_product(*op, region);
      break;
    default:
      break;
  }
  return result ? *result : plain(region);
}

// The columns of `result` in a constant that is broadcast to it, if all its rows are alike.
std::optional<Floats> Follower::constant_row(Tensor* tensor, const Region& result) {
  const Op* fill = tensor->producer();
  if (fill && fill->code == OpCode::FILL && fill->is_checked) tensor = fill->input(1);
  const std::optional<Matrix>& matrix = constants_.matrix(tensor);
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

std::optional<AffineMap> Follower::follow_operand(Tensor* operand, const Region& result) {
  if (operand != state_)
    if (auto row = constant_row(operand, result)) return AffineMap{{}, std::move(*row)};
  if (!same_rows(*operand, *result.tensor)) return std::nullopt;
  return follow(result.on(operand));
}

std::optional<AffineMap> Follower::follow_sum(const Op& op, const Region& region) {
  AffineMap sum{{}, Floats(region.width, 0)};
  for (size_t i = 0; i < (op.code == OpCode::ADD_N ? op.inputs().size() : op.code == OpCode::NEG ? 1 : 2); ++i) {
    std::optional<AffineMap> part = follow_operand(op.input(i), region);
    if (!part) return std::nullopt;
    if (op.code == OpCode::NEG || (op.code == OpCode::SUB && i == 1)) part->multiply(Floats(region.width, -1));
    sum.add(*part);
  }
  return sum;
}

std::optional<AffineMap> Follower::follow_scaling(const Op& op, const Region& region) {
  for (size_t side : {0, 1}) {
    const std::optional<Floats> factor = op.input(side) == state_ ? std::nullopt : constant_row(op.input(side), region);
    if (!factor) continue;
    std::optional<AffineMap> scaled = follow_operand(op.input(1 - side), region);
    if (scaled) scaled->multiply(*factor);
    return scaled;
  }
  return std::nullopt;
}

std::optional<AffineMap> Follower::follow_product(const Op& op, const Region& region) {
  Tensor* input = op.input(0);
  std::optional<Matrix> weights = constants_.matrix(op.input(1));
  if (!weights || input->type != TensorType::FLOAT32 || input->rank() == 0) return std::nullopt;
  std::optional<Floats> bias = Floats(region.width, 0);
  if (op.code == OpCode::BATCH_MATMUL) {
    if (op.int_option("adj_x") || weights->rows != op.input(1)->shape[op.input(1)->rank() - 2]) return std::nullopt;
    if (!op.int_option("adj_y")) weights = weights->transposed();
  } else {
    if (op.int_option("weights_format") || (op.input(2) && op.input(2)->rank() != 1)) return std::nullopt;
    if (op.input(2)) bias = constant_row(op.input(2), region);
  }
  if (!bias || !dims_fit(input->shape.back(), weights->columns)) return std::nullopt;

  AffineMap sum{{}, Floats(region.width, 0)};
  apply(weights->block(region.begin, region.width, 0, weights->columns), {input, 0, weights->columns, region.rows},
        sum);
  // The bias stays with its product, since Circle's GRU has one for each.
  Floats& target = sum.terms.empty() ? sum.constant : sum.terms[0].bias;
  for (int64_t i = 0; i < region.width; ++i) target[i] += (*bias)[i];
  return sum;
}

// Adds weights * input to `sum`.
void Follower::apply(const Matrix& weights, const Region& input, AffineMap& sum) {
  const Floats ones(weights.rows, 1), zeros(weights.rows, 0);
  Tensor* source = skip_reshapes(input.tensor);
  for (const Tensor* alias = input.tensor; alias != source; alias = alias->producer()->input(0))
    visited.push_back(alias->producer());
  if (!composes_ || source->shape.back() < 0) return sum.terms.push_back({input.on(source), ones, weights, zeros});

  require(--budget_ > 0, kTooIntricate);
  if (const Op* join = source->producer(); join && join->code == OpCode::CONCATENATION && join->is_checked) {
    std::vector<Region> parts;
    int64_t begin = 0;
    for (const Tensor* part : join->inputs()) {
      if (const auto inner = look_through_layout({source, begin, part->shape.back(), input.rows}))
        parts.push_back(*inner);
      begin += part->shape.back();
    }
    if (parts.size() == join->inputs().size()) {
      begin = 0;
      for (const Region& part : parts) {
        apply(weights.block(0, weights.rows, begin, part.width), part, sum);
        begin += part.width;
      }
      return;
    }
  }
  const AffineMap inner = follow(input.on(source));
  for (const Term& term : inner.terms) {
    const Matrix outer = weights.transposed().scaled(term.scale).transposed();
    sum.terms.push_back({term.source, ones, term.weights ? times(outer, *term.weights) : outer,
                         term.weights ? times(outer, term.bias) : zeros});
  }
  sum.add({{}, times(weights, inner.constant)});
}

std::optional<std::pair<Region, Region>> Follower::as_product(const Region& region) {
  const Op* op = region.tensor->producer();
  if (region.tensor == state_ || !op || !op->is_checked || op->code != OpCode::MUL ||
      op->activation() != Activation::NONE || !same_rows(*op->input(0), *region.tensor) ||
      !same_rows(*op->input(1), *region.tensor))
    return std::nullopt;
  return std::pair(region.on(op->input(0)), region.on(op->input(1)));
}

Polynomial Follower::expand(const Region& region, std::vector<Region>& factors) {
  const AffineMap affine = follow(region);
  Polynomial sum;
  add_to(sum, {}, affine.constant);
  for (const Term& term : affine.terms) {
    require(!term.weights, "its new state is not a gated mix of the old one and a tanh: a product reaches it directly");
    const auto product = as_product(term.source);
    if (!product) {
      const size_t factor = std::find(factors.begin(), factors.end(), term.source) - factors.begin();
      if (factor == factors.size()) factors.push_back(term.source);
      add_to(sum, {factor}, term.scale);
      continue;
    }
    const Polynomial left = expand(product->first, factors), right = expand(product->second, factors);
    for (const auto& a : left) {
      for (const auto& b : right) {
        std::vector<size_t> both = a.first;
        both.insert(both.end(), b.first.begin(), b.first.end());
        add_to(sum, both, times(times(a.second, b.second), term.scale));
      }
    }
  }
  return sum;
}

}  // namespace circleopt
