// Fillers: the data of a constant, to and from its few words in a recipe.
#pragma once

#include <map>

#include "chef/proto_text.h"
#include "ir/tensor.h"

namespace circleopt::recipe {

// What all the fillers of one recipe share.
struct FillerState {
  uint64_t seed = 0;
  int64_t bytes_made = 0;
  std::map<uint32_t, Bytes> buffers;  // that operands share, by their number
  std::vector<Mistake> warnings;
};

// The data for `tensor`. Random values depend on the seed and on `stream` alone.
Bytes read_filler(const Node& filler, const TensorInfo& tensor, std::string_view stream, FillerState& state);

struct Filler {
  std::string tag, arguments;  // the latter as the value of `arg`
};

// A filler that gives exactly the tensor's data; or, for weights of more than `gaussian_above` elements, similar data.
Filler describe_data(const TensorInfo& tensor, std::optional<int64_t> gaussian_above);

}  // namespace circleopt::recipe
