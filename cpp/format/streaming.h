// The metadata of a streaming model: which inputs and outputs are states, and how a clip is cut into calls.
//
// A streaming model has the original's inputs and outputs first, and then one more of each for every state, in the same
// order. The caller starts every state as real zeros (the zero point, if it is quantized), and passes each state output
// to the state input of the next call. docs/streaming.md describes the stored form.
#pragma once

#include "ir/model.h"

namespace circleopt {

constexpr std::string_view kStreamingMetadata = "circleopt.streaming";
constexpr int64_t kNoTimeAxis = -1;

struct Streaming {
  int64_t frames = 1;       // that one call takes
  int64_t clip_frames = 1;  // that the original took; a last call that they do not fill may be filled with anything
  int64_t states = 0;
  // For each of the original's inputs. One with kNoTimeAxis is given whole to every call.
  std::vector<int64_t> input_axes;
  // For each of the original's outputs. One with kNoTimeAxis is the original's after the last call of a clip.
  std::vector<int64_t> output_axes;
  // For each of the original's outputs, the frames that it gives while the buffers fill, before the original's first.
  std::vector<int64_t> output_delays;
};

struct StatePair {
  Tensor* input;
  Tensor* output;
};

// Nothing if the model does not stream. Metadata that is malformed, of a newer version, or at odds with the inputs and
// outputs of subgraph 0 is an Error.
std::optional<Streaming> read_streaming(const Model& model);
void write_streaming(Model& model, const Streaming& streaming);

// The states of subgraph 0, in order; none if the model does not stream.
std::vector<StatePair> state_pairs(const Model& model);

}  // namespace circleopt
