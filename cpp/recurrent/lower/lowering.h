// Turns each recurrent layer into the first of a target's forms (forms.h) that applies.
#pragma once

#include "recurrent/lower/forms.h"

namespace circleopt {

using LayerForms = std::vector<const LayerForm*>;

// Rules on the internal operator and, if `forms` lacks kCircleGruForm, on Circle's GRU. A layer for which no form
// applies is declined with the reason of the last one.
std::vector<Rule> layer_lowering_rules(const LayerForms& forms);

// The results, in the shape that Circle's GRU gives.
Outcome replacement_of_gru(Builder& builder, const Op& gru, const LayerResults& results);

// A rewriter names new tensors after the operator's result, which is too long a name for thousands of them.
void shorten_names(Builder& builder, std::string_view stem);

}  // namespace circleopt
