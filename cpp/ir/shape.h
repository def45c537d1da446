// Shapes, whose dimensions may be unknown.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace circleopt {

// A negative dimension is unknown. Shape inference names each unknown with a symbol, so that two dimensions with the
// same symbol are known to be equal; kUnknown is equal to nothing. Copy an unknown dimension to keep its symbol, and
// let any arithmetic on one give kUnknown.
using Shape = std::vector<int64_t>;

constexpr int64_t kUnknown = -1;
constexpr int64_t kFirstSymbol = std::numeric_limits<int32_t>::min() + 2;  // symbols fit in an INT32 tensor
constexpr int64_t kSymbolCount = 1 << 29;

inline bool is_symbol(int64_t dim) { return dim >= kFirstSymbol && dim < kFirstSymbol + kSymbolCount; }
inline bool same_dim(int64_t a, int64_t b) { return a == b && a != kUnknown; }   // provably equal
inline bool dims_fit(int64_t a, int64_t b) { return a == b || a < 0 || b < 0; }  // not provably different

bool is_static(const Shape& shape);
bool same_shape(const Shape& a, const Shape& b);
bool shapes_fit(const Shape& a, const Shape& b);

// The product of the dimensions from `first` up to `last`, or kUnknown. Overflow is an Error.
int64_t element_count(const Shape& shape, size_t first = 0, size_t last = std::numeric_limits<size_t>::max());

// A negative axis counts from the end. One out of range is an Error.
size_t normalize_axis(int64_t axis, size_t rank);

// NumPy's broadcasting. Shapes that cannot meet are an Error.
Shape broadcast(const Shape& a, const Shape& b);

}  // namespace circleopt
