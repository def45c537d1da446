#include "format/streaming.h"

#include "schema/flex_map.h"
#include "support/error.h"

namespace circleopt {
namespace {

constexpr int64_t kVersion = 1;
constexpr int64_t kMaxFrames = std::numeric_limits<int32_t>::max();

template <class... Parts>
void check_metadata(bool holds, const Parts&... fault) {
  check(holds, "the metadata ", kStreamingMetadata, " does not describe this model: ", fault...,
        "; make it again from the original with --stream");
}

void check_axes(const std::vector<int64_t>& axes, const std::vector<Tensor*>& tensors, int64_t states,
                std::string_view side) {
  check_metadata(std::ssize(tensors) - std::ssize(axes) == states, "it names ", axes.size(), " ", side, " and ", states,
                 " states, and the model has ", tensors.size(), " ", side);
  for (size_t i = 0; i < axes.size(); ++i) {
    const bool has_axis = axes[i] >= kNoTimeAxis && axes[i] < std::ssize(tensors[i]->shape);
    check_metadata(has_axis, quote(tensors[i]->name), " has no axis ", axes[i]);
  }
}

std::vector<StatePair> last_pairs(const Graph& graph, int64_t count) {
  std::vector<StatePair> pairs;
  for (int64_t remaining = count; remaining > 0; --remaining)
    pairs.push_back({graph.inputs().end()[-remaining], graph.outputs().end()[-remaining]});
  return pairs;
}

void check_against(const Graph& graph, const Streaming& streaming) {
  for (int64_t frames : {streaming.frames, streaming.clip_frames})
    check_metadata(frames > 0 && frames <= kMaxFrames, "it has a count of ", frames, " frames");
  check_metadata(streaming.states >= 0, "it has no count of states");
  check_axes(streaming.input_axes, graph.inputs(), streaming.states, "inputs");
  check_axes(streaming.output_axes, graph.outputs(), streaming.states, "outputs");
  check_metadata(streaming.output_delays.size() == streaming.output_axes.size(), "an output has no delay");
  for (int64_t delay : streaming.output_delays) check_metadata(delay >= 0, "a delay is negative");

  bool has_time = false;
  for (size_t i = 0; i < streaming.input_axes.size(); ++i) {
    if (streaming.input_axes[i] == kNoTimeAxis) continue;
    const Tensor& input = *graph.inputs()[i];
    check_metadata(input.shape[streaming.input_axes[i]] == streaming.frames, quote(input.name), " does not take ",
                   streaming.frames, " frames");
    has_time = true;
  }
  check_metadata(has_time, "no input has a time axis");
  for (const auto& [input, output] : last_pairs(graph, streaming.states))
    check_metadata(input->has_static_shape() && shapes_fit(input->shape, output->shape), "the states ",
                   quote(input->name), " and ", quote(output->name), " differ in shape");
}

}  // namespace

std::optional<Streaming> read_streaming(const Model& model) {
  const Bytes* data = model.find_metadata(kStreamingMetadata);
  if (!data) return std::nullopt;
  const std::optional<FlexMap> map = FlexMap::decode(*data);
  check_metadata(map && map->integer("version") >= 1, "it is malformed");
  check(map->integer("version") <= kVersion, "the metadata ", kStreamingMetadata, " has version ",
        map->integer("version"), ", and this release reads up to ", kVersion, ": upgrade circleopt");
  const Streaming streaming{.frames = map->integer("frames"),
                            .clip_frames = map->integer("clip_frames"),
                            .states = map->integer("states", -1),
                            .input_axes = map->integers("input_axes"),
                            .output_axes = map->integers("output_axes"),
                            .output_delays = map->integers("output_delays")};
  check_against(model.main(), streaming);
  return streaming;
}

void write_streaming(Model& model, const Streaming& streaming) {
  const FlexMap map{{{"version", kVersion},
                     {"frames", streaming.frames},
                     {"clip_frames", streaming.clip_frames},
                     {"states", streaming.states},
                     {"input_axes", streaming.input_axes},
                     {"output_axes", streaming.output_axes},
                     {"output_delays", streaming.output_delays}}};
  model.set_metadata(kStreamingMetadata, map.encode());
}

std::vector<StatePair> state_pairs(const Model& model) {
  const std::optional<Streaming> streaming = read_streaming(model);
  return last_pairs(model.main(), streaming ? streaming->states : 0);
}

}  // namespace circleopt
