// Masks. Where its mask is false a step keeps the old states, and its output either repeats or is zero:
//
//   m, h', h -> SELECT -> the next state
//   m, h', y -> SELECT -> the next y         =>    a layer with the mask m, whose sequence repeats
//   m, h', 0 -> SELECT -> an output          =>    a layer with the mask m, whose sequence has zeros
#pragma once

#include "portable/recurrent_cell.h"
#include "recurrent/recognize/rows.h"

namespace circleopt {

// A SELECT whose condition has one element for each row.
struct Masked {
  Tensor* mask;  // what the condition is a reshape or a broadcast of
  Region value;  // an origin (rows.h)
  Tensor* otherwise;
};
std::optional<Masked> as_masked(const Region& region);

// Which of a layer's results a value of a step equals. Without a mask, it is all of them.
struct Meaning {
  bool is_state = true;
  bool is_repeated = true;  // the step's row of a sequence with CO_MASK_REPEAT
  bool is_zeroed = true;    // the same with CO_MASK_ZERO
};

// What the rest of the model needs of a layer.
class Needs {
 public:
  // Declines if no one sequence has both this row and those asked for earlier.
  void add_row(const Meaning& meaning);
  bool sequence() const { return sequence_; }
  co_mask_mode mask_mode() const { return common_.is_repeated ? CO_MASK_REPEAT : CO_MASK_ZERO; }

  bool final_cell = false;

 private:
  bool sequence_ = false;
  Meaning common_;
};

}  // namespace circleopt
