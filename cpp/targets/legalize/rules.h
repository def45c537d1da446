// The rules that lower operators, and what they share.
#pragma once

#include "rewrite/pass.h"

namespace circleopt {

// The rules fire only on operators that the context's target cannot run.
std::vector<Rule> gru_to_builtins_rules();
std::vector<Rule> gru_chain_rules();    // also for Circle, on the GRUs that ONE's kernels get wrong
std::vector<Rule> gru_unchain_rules();  // the way back, for TFLite
std::vector<Rule> decomposition_rules();
std::vector<Rule> respelling_rules();
Rule rule_folding_what_cannot_run();

using Lowering = Outcome (*)(const Op&, Rewriter&);
// No codes means any operator. `lower` must take care of a fused activation, and of quantized operands.
Rule lowering_rule(std::vector<OpCode> codes, Lowering lower);

// As Builder's `reshape`, and `slice` along axis 0, but a constant gives a view of its data, and so does float16 data
// behind a DEQUANTIZE: weights are neither copied nor widened.
Tensor* reshaped(Builder& builder, Tensor* x, const Shape& shape);
Tensor* rows(Builder& builder, Tensor* x, int64_t first, int64_t count);
Tensor* float16_source(const Tensor* x);  // the constant of which x is the DEQUANTIZE, or null

// `x`, or its value if it is small and has just been computed from constants.
Tensor* folded(Builder& builder, Tensor* x);

// A concatenation of any number of parts, in operators of at most `most` inputs.
Tensor* concat_in_groups(Builder& builder, std::vector<Tensor*> parts, int64_t axis, size_t maximum);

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
