// The expansion of polynomial.h. An elementwise SELECT is arithmetic too, with its condition as a factor of 0 or 1,
// which is how the two SELECTs of torch.lerp cancel:
//
//   SELECT(m, w - 1, w) * (b - a) + SELECT(m, b, a)    =>    (w - m) (b - a) + a + m (b - a)  =  a + w b - w a
#include "recurrent/recognize/polynomial.h"

#include <algorithm>

#include "recurrent/recognize/activation.h"

namespace circleopt {
namespace {

constexpr int kMaxDepth = 6;
constexpr size_t kMaxMonomials = 16;

void add_to(Polynomial& sum, Monomial monomial, const Floats& coefficient) {
  std::sort(monomial.begin(), monomial.end());
  Floats& total = sum.try_emplace(monomial, coefficient.size(), 0.0f).first->second;
  total = plus(std::move(total), coefficient);
  if (all_are(total, 0)) sum.erase(monomial);
}

class Expander {
 public:
  Expander(AffineTracer& tracer, std::vector<Region>& factors) : tracer_(tracer), factors_(factors) {}

  bool is_too_intricate = false;

  Polynomial expand(const Region& region, int depth) {
    if (is_too_intricate || depth == kMaxDepth || is_nearly_activation(tracer_, region)) return factor(region);
    if (const std::optional<AffineMap> sum = tracer_.as_sum(region)) {
      if (depth > 0 && is_linear_gate(region, *sum)) return factor(region);
      Polynomial result = polynomial_of({{{}, sum->constant}});
      for (const Term& term : sum->terms)
        add_product(result, expand(term.source, depth + 1), polynomial_of({{{}, term.scale}}));
      return result;
    }
    if (const auto product = tracer_.as_product(region)) {
      const Polynomial left = expand(product->first, depth + 1);
      Polynomial result;
      add_product(result, left, expand(product->second, depth + 1));
      return result;
    }
    return is_elementwise_select(region) ? expand_select(region, depth) : factor(region);
  }

 private:
  Polynomial factor(const Region& region) {
    const size_t index = std::find(factors_.begin(), factors_.end(), region) - factors_.begin();
    if (index == factors_.size()) factors_.push_back(region);
    return {{{index}, Floats(region.width, 1)}};
  }

  void add_product(Polynomial& sum, const Polynomial& left, const Polynomial& right) {
    for (const auto& a : left) {
      for (const auto& b : right) {
        Monomial both = a.first;
        both.insert(both.end(), b.first.begin(), b.first.end());
        add_to(sum, std::move(both), times(a.second, b.second));
      }
    }
    if (sum.size() <= kMaxMonomials) return;
    is_too_intricate = true;
    sum.clear();
  }

  // No operator marks the end of a gate without an activation. It is a sum of matmuls, and `1 - gate` and
  // `state - gate` are already part of the mix.
  bool is_linear_gate(const Region& region, const AffineMap& sum) {
    if (sum.terms.size() == 1 && all_are(sum.terms[0].scale, -1)) return false;
    const auto is_state = [&](const Term& term) { return tracer_.is_state(term.source); };
    return std::none_of(sum.terms.begin(), sum.terms.end(), is_state) && tracer_.trace(region).has_matmul();
  }

  bool is_elementwise_select(const Region& region) const {
    const Op* op = tracer_.is_state(region) ? nullptr : region.op();
    if (!op || (op->code != OpCode::SELECT && op->code != OpCode::SELECT_V2)) return false;
    return std::all_of(op->inputs().begin(), op->inputs().end(),
                       [&](const Tensor* operand) { return same_shape(operand->shape, region.tensor->shape); });
  }

  Polynomial expand_select(const Region& region, int depth) {
    const Op& op = *region.op();
    const auto branch = [&](size_t index) {
      const std::optional<Floats> constant = tracer_.constant_row(op.input(index), region);
      return constant ? polynomial_of({{{}, *constant}}) : expand(origin_of(region.on(op.input(index))), depth + 1);
    };
    const Polynomial condition = factor(origin_of(region.on(op.input(0))));
    const Polynomial complement =
        polynomial_of({{{}, Floats(region.width, 1)}, {condition.begin()->first, Floats(region.width, -1)}});
    Polynomial result;
    add_product(result, condition, branch(1));
    add_product(result, complement, branch(2));
    return result;
  }

  AffineTracer& tracer_;
  std::vector<Region>& factors_;
};

}  // namespace

Polynomial polynomial_of(const std::vector<std::pair<Monomial, Floats>>& monomials) {
  Polynomial sum;
  for (const auto& [monomial, coefficient] : monomials) add_to(sum, monomial, coefficient);
  return sum;
}

std::optional<Polynomial> expand(AffineTracer& tracer, const Region& region, std::vector<Region>& factors) {
  Expander expander(tracer, factors);
  Polynomial result = expander.expand(region, 0);
  return expander.is_too_intricate ? std::nullopt : std::optional(std::move(result));
}

}  // namespace circleopt
