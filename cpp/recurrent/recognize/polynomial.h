// Multiplies out the elementwise arithmetic that mixes a cell's gates and states, so that all its spellings are equal.
//
//   z * h + (1 - z) * n,   n + z * (h - n),   torch.lerp(n, h, z)    =>    n + z h - z n
#pragma once

#include <map>

#include "recurrent/recognize/affine.h"

namespace circleopt {

using Monomial = std::vector<size_t>;           // the sorted indices of its factors
using Polynomial = std::map<Monomial, Floats>;  // a coefficient for each column, not all of them zero

Polynomial polynomial_of(const std::vector<std::pair<Monomial, Floats>>& monomials);

// A factor is a state, an activation, a gate that has no activation, or whatever cannot be looked through. Those that
// `factors` lacks are added to it. Nothing if the arithmetic is far too intricate for a cell.
std::optional<Polynomial> expand(AffineTracer& tracer, const Region& region, std::vector<Region>& factors);

}  // namespace circleopt
