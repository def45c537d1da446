// Follows values back through linear and layout operators, so that every spelling of a cell reads alike.
#pragma once

#include <functional>
#include <map>

#include "recurrent/recognize/rows.h"
#include "recurrent/recognize/weights.h"

namespace circleopt {

using Floats = std::vector<float>;

// scale * (weights * source + bias), or scale * source if it has no weights.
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

  void add(const AffineMap& other);
  void multiply(const Floats& factor);
  const Region* as_plain_region() const;  // null unless it is one source, unchanged
};

// A sum of products of factors, with a coefficient for each column. A factor is an index into a list of regions.
using Polynomial = std::map<std::vector<size_t>, Floats>;

class Follower {
 public:
  // With `composes`, a product's input is followed too; without, that input is a source, whatever computes it.
  explicit Follower(bool composes) : composes_(composes) {}

  // Starts on another cell, whose `state` (if known) is not looked behind.
  void restart(const Tensor* state = nullptr);

  // What is neither linear nor layout, such as an activation or a product of two values, is a source.
  AffineMap follow(const Region& region);
  // The same, with such products multiplied out.
  Polynomial expand(const Region& region, std::vector<Region>& factors);
  // The operands of the MUL that computes `region`, if it multiplies two values row by row.
  std::optional<std::pair<Region, Region>> as_product(const Region& region);

  std::vector<const Op*> visited;  // since the restart, with repeats
  // If set, it is asked first about each region, and may know what computes it elsewhere.
  std::function<std::optional<AffineMap>(const Region&)> look_elsewhere;

 private:
  std::optional<Floats> constant_row(Tensor* tensor, const Region& result);
  std::optional<AffineMap> follow_operand(Tensor* operand, const Region& result);
  std::optional<AffineMap> follow_sum(const Op& op, const Region& region);
  std::optional<AffineMap> follow_scaling(const Op& op, const Region& region);
  std::optional<AffineMap> follow_product(const Op& op, const Region& region);
  void apply(const Matrix& weights, const Region& input, AffineMap& sum);

  bool composes_;
  const Tensor* state_ = nullptr;
  int budget_ = 0;
  Constants constants_;
};

}  // namespace circleopt
