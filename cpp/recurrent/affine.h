// Follows values back through linear and layout operators, so that every spelling of a cell reads alike.
#pragma once

#include <map>

#include "recurrent/rows.h"
#include "recurrent/weights.h"

namespace circleopt {

using Floats = std::vector<float>;

// scale * (weights * source + bias), or scale * source if it has no weights.
struct Term {
  View source;
  Floats scale;
  std::optional<Matrix> weights = {};
  Floats bias = {};
};

// The sum of its terms and a constant, the same for every row.
struct Affine {
  std::vector<Term> terms;
  Floats constant;

  void add(const Affine& other);
  void multiply(const Floats& factor);
  const View* as_plain_view() const;  // null unless it is one source, unchanged
};

// A sum of products of factors, with a coefficient for each column. A factor is an index into a list of views.
using Polynomial = std::map<std::vector<size_t>, Floats>;

class Follower {
 public:
  // With `composes`, a product's input is followed too; without, that input is a source, whatever computes it.
  explicit Follower(bool composes) : composes_(composes) {}

  // Starts on another cell, whose `state` (if known) is not looked behind.
  void restart(const Tensor* state = nullptr);

  // What is neither linear nor layout, such as an activation or a product of two values, is a source.
  Affine follow(const View& view);
  // The same, with such products multiplied out.
  Polynomial expand(const View& view, std::vector<View>& factors);
  // The operands of the MUL that computes `view`, if it multiplies two values row by row.
  std::optional<std::pair<View, View>> as_product(const View& view);

  std::vector<const Op*> visited;  // since the restart, with repeats

 private:
  std::optional<Floats> constant_row(Tensor* tensor, const View& result);
  std::optional<Affine> follow_operand(Tensor* operand, const View& result);
  std::optional<Affine> follow_sum(const Op& op, const View& view);
  std::optional<Affine> follow_scaling(const Op& op, const View& view);
  std::optional<Affine> follow_product(const Op& op, const View& view);
  void apply(const Matrix& weights, const View& input, Affine& sum);

  bool composes_;
  const Tensor* state_ = nullptr;
  int budget_ = 0;
  Constants constants_;
};

}  // namespace circleopt
