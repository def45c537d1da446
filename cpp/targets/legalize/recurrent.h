// The lowering steps for recurrent layers and loops, which the targets share.
#pragma once

#include "recurrent/lower/forms.h"
#include "targets/legalize/legalizer.h"

namespace circleopt {

// Each layer, and each of Circle's GRUs that the target lacks or gets wrong, becomes one of the target's `layer_forms`.
void lower_recurrent_layers(Legalizer& legalizer);

// Our composites become layers again, for a target that has better forms than their decomposition.
void read_composites(Legalizer& legalizer);

// For a runtime that has dynamic shapes: tensor lists become tensors, and a loop of one iteration becomes its body.
void lower_lists_and_single_iterations(Legalizer& legalizer);

// Why a runtime without dynamic shapes cannot run a WHILE, or nothing.
std::string loop_limit(const Op& loop);

// It is a WHILE, and the target keeps none unless that saves memory (Abilities::loops_by_default).
bool is_unwanted_loop(const Legalizer& legalizer, const Op& op);
void refuse_unwanted_loops(Legalizer& legalizer);

// The loops for which `must_go` holds become layers, or are unrolled. Returns whether it removed any.
bool remove_loops(Legalizer& legalizer, const OpTest& must_go);

}  // namespace circleopt
