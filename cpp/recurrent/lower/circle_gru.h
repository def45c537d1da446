// Circle's GRU operator as a layer, and as a chain of GRUs that ONE's kernels compute rightly.
#pragma once

#include "recurrent/lower/forms.h"

namespace circleopt {

// A view of the operator. Of `sequence` and `final_state`, only the one that the operator gives is set, and the final
// state has the operator's shape, [1, batch, units]. The weights may be computed.
RecurrentLayer layer_of_circle_gru(Builder& builder, const Op& gru);

// Why ONE's kernels would give wrong numbers for a GRU, or nothing.
std::string gru_fault_in_one(const Op& op);

// Why a GRU of these sizes cannot become a chain, or nothing.
std::string why_not_chained(int64_t steps, int64_t batch, bool is_sequence, const Context& context);
// The result of `gru`, from GRUs of batch 1 that give the last state.
Tensor* chained(Builder& builder, const Op& gru);

std::vector<Rule> gru_chain_rules();    // on the GRUs that ONE's kernels get wrong, or its compiler reads wrongly
std::vector<Rule> gru_unchain_rules();  // the way back, for TFLite

}  // namespace circleopt
