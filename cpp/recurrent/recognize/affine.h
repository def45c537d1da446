// Rewrites a value as sum_i (W_i * source_i) + b, by walking back through linear and layout operators, so that every
// spelling of a gate reads alike.
//
//   x -> FULLY_CONNECTED(W) -> SPLIT -+
//                                     +-> ADD -> ADD(b) -> y    =>    y = W[0:4] x + U[0:4] h + b
//   h -> BATCH_MATMUL(U) -> SLICE ----+
#pragma once

#include <functional>

#include "recurrent/recognize/rows.h"
#include "recurrent/recognize/weights.h"

namespace circleopt {

Floats plus(Floats a, const Floats& b);
Floats times(Floats a, const Floats& b);

// scale * (weights * source + bias), or scale * source if it has no weights. A source is an origin (rows.h).
struct Term {
  Region source;
  Floats scale;
  std::optional<Matrix> weights = {};
  Floats bias = {};
};

// The sum of its terms and a constant, the same for every row.
struct AffineMap {
  std::vector<Term> terms;
  Floats constant;

  static AffineMap of(const Region& source);
  void add(const AffineMap& other);
  void multiply(const Floats& factor);
  bool has_matmul() const;
  const Region* as_plain_region() const;  // null unless it is one source, unchanged
};

// kCompose also merges consecutive matmuls: FC(FC(x, A), B) gives (B A) x. kStop takes FC(x, A) as a source.
enum class AtMatmul { kStop, kCompose };

class AffineTracer {
 public:
  explicit AffineTracer(AtMatmul at_matmul) : at_matmul_(at_matmul) {}

  // Starts on another cell. Its states are sources, whatever computes them. A state without a tensor is ignored.
  void restart(std::vector<Region> states = {});
  bool is_state(const Region& region) const;

  // What is neither linear nor layout, such as an activation or a product of two values, is a source.
  AffineMap trace(const Region& region);
  // One step of that: a sum, or a product with a constant, in terms of its operands.
  std::optional<AffineMap> as_sum(const Region& region);
  // As many such steps as leave a single source.
  AffineMap as_scaled_source(const Region& region);
  // The operands of the MUL that computes `region`, if it multiplies two values row by row.
  std::optional<std::pair<Region, Region>> as_product(const Region& region);
  // The columns of `result` in a constant that is broadcast to it, if all its rows are alike.
  std::optional<Floats> constant_row(Tensor* operand, const Region& result);

  // If set, it is asked first about each region, and may know what computes it in another graph.
  std::function<std::optional<AffineMap>(const Region&)> look_elsewhere;

 private:
  const Op* arithmetic_at(const Region& region) const;
  std::optional<AffineMap> operand_of(Tensor* operand, const Region& result);
  std::optional<AffineMap> as_scaling(const Op& op, const Region& region);
  std::optional<AffineMap> trace_matmul(const Region& region);
  AffineMap matmul(const Matrix& weights, const Region& input);

  AtMatmul at_matmul_;
  std::vector<Region> states_;
  int budget_ = 0;
  Constants constants_;
};

bool is_matmul(const Op* op);

}  // namespace circleopt
