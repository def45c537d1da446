// The attributes of the composite `circleopt.recurrent`, which docs/delegate.md specifies.
#pragma once

#include <optional>
#include <span>

#include "portable/recurrent_cell.h"

namespace circleopt::delegate {

struct Attributes {
  co_recurrent_cell cell;  // Without its sizes.
  bool asymmetric_quantize_inputs;
  unsigned operands;  // Bit i says that operand i is present.
  unsigned outputs;
};

// Nothing unless the bytes, which are untrusted, hold exactly the attributes of version 1.
std::optional<Attributes> read_attributes(std::span<const uint8_t> bytes);

}  // namespace circleopt::delegate
