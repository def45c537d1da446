// TFLite's sparse encoding of constants, in both directions.
#pragma once

#include "ir/tensor.h"

namespace circleopt {

// The dense data of a sparse constant. Indices that do not fit its shape or its data are an Error.
Bytes densify(const TensorInfo& tensor);

// `dense`, stored sparse. `formats` has an entry for each of its dimensions, and `block_sizes` one for each of
// `block_map`; `traversal_order` lists the dimensions and then the blocks.
TensorInfo sparsify(const TensorInfo& dense, const std::vector<int32_t>& traversal_order,
                    const std::vector<DimensionType>& formats, const std::vector<int32_t>& block_sizes = {},
                    const std::vector<int32_t>& block_map = {});

}  // namespace circleopt
