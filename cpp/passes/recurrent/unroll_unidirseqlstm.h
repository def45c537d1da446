// UNIDIRECTIONAL_SEQUENCE_LSTM as unrolled steps, for a target that cannot run the operator.
#pragma once

#include "rewrite/pass.h"

namespace circleopt::algebra {

// Unlike the pass unroll_unidirseqlstm, it keeps the state between calls where the target can (kept_state.h).
Rule unroll_lstm_keeping_state_rule();

}  // namespace circleopt::algebra
