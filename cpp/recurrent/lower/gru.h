// Lowering Circle's GRU operator: to builtins, to a chain of GRUs that ONE's kernels compute rightly, and back.
#pragma once

#include "rewrite/pass.h"
#include "rewrite/views.h"

namespace circleopt {

std::vector<Rule> gru_to_builtins_rules();
std::vector<Rule> gru_chain_rules();    // on the GRUs that ONE's kernels get wrong
std::vector<Rule> gru_unchain_rules();  // the way back, for TFLite

// Why ONE's kernels would give wrong numbers for a GRU, or nothing.
std::string gru_fault_in_one(const Op& op);

// A GRU's operands and sizes.
struct GruView {
  explicit GruView(const Op& op);

  // The result if there is no step or no element to compute, else null.
  Tensor* trivial_result(Builder& builder) const;
  // Why it cannot be unrolled into so many operators, or nothing.
  static std::string past_limit(int64_t operators, const Context& context);
  // New tensors are named after the operator's result, which is too long a name for thousands of them.
  static void shorten_names(Builder& builder);

  Tensor *input, *input_weights, *input_bias, *recurrent_weights, *recurrent_bias, *state;
  int64_t steps, batch, units;
  bool is_sequence;
};

}  // namespace circleopt
