// --stream: finds the time axis, and turns a model of whole clips into one that takes a few frames at a time.
#include <algorithm>

#include "ops/recurrent/layer.h"
#include "passes/priority.h"
#include "passes/recurrent/recognition.h"
#include "passes/shared_passes.h"
#include "passes/simplify/folding.h"
#include "passes/streaming/streamer.h"
#include "rewrite/driver.h"
#include "rewrite/editing.h"

namespace circleopt::streaming {
namespace {

constexpr char kName[] = "stream";

using TimeAxes = std::vector<std::optional<size_t>>;  // of each input

struct GivenAxis {
  std::string input;  // empty: every input that has the axis
  size_t axis;
};

std::vector<GivenAxis> parse_axes(std::string_view list) {
  std::vector<GivenAxis> axes;
  for (const std::string& item : split_list(list, "\n")) {
    const size_t equals = item.rfind('=');
    const bool is_named = equals != std::string::npos;
    axes.push_back({is_named ? item.substr(0, equals) : "",
                    static_cast<size_t>(parse_count(is_named ? item.substr(equals + 1) : item))});
  }
  return axes;
}

const Option<int64_t> kFrames({"frames", "N", "0",
                               "The frames that one call of a streaming model takes: a multiple of the product of the "
                               "strides along time. 0 is that product."},
                              parse_count);
const Option<std::vector<GivenAxis>> kTimeAxis(
    {"time_axis", "[INPUT=]AXIS", "",
     "The axis that is time, in one input or in all. By default it is the one along which a recurrent layer runs, or "
     "else axis 1.",
     /*repeats=*/true},
    parse_axes);

bool is_called(const Model& model, const Tensor* input, const std::string& name) {
  for (const Signature& signature : model.signatures())
    for (const Signature::Port& port : signature.inputs)
      if (port.tensor == input && port.name == name) return true;
  return input->name == name;
}

TimeAxes given_axes(const Model& model, const std::vector<GivenAxis>& given) {
  const std::vector<Tensor*>& inputs = model.main().inputs();
  TimeAxes axes(inputs.size());
  for (const auto& [name, axis] : given) {
    bool is_found = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (axis >= inputs[i]->rank() || !(name.empty() || is_called(model, inputs[i], name))) continue;
      axes[i] = axis;
      is_found = true;
    }
    check(is_found, "--time_axis: no input ", name.empty() ? "" : text("named ", quote(name), " "), "has an axis ",
          axis);
  }
  return axes;
}

// The choices to try, the likeliest first. Time is taken from the largest input, and from those that are as long.
std::vector<TimeAxes> likely_axes(const std::vector<Tensor*>& inputs, bool has_recurrent_layer) {
  std::vector<const Tensor*> leaders(inputs.begin(), inputs.end());
  std::stable_sort(leaders.begin(), leaders.end(), [](auto* a, auto* b) { return a->rank() > b->rank(); });
  std::vector<TimeAxes> choices;
  for (const Tensor* leader : leaders) {
    for (size_t axis : {1, 0, 2, 3}) {
      if (axis >= leader->rank() || leader->shape[axis] < 2 || (axis != 1 && !has_recurrent_layer)) continue;
      for (const bool takes_lower_ranks : {true, false}) {
        TimeAxes axes;
        for (const Tensor* input : inputs) {
          const bool is_as_long = axis < input->rank() && input->shape[axis] == leader->shape[axis];
          const bool has_time = is_as_long && (takes_lower_ranks || input->rank() == leader->rank());
          axes.push_back(has_time ? std::optional(axis) : std::nullopt);
        }
        if (!std::count(choices.begin(), choices.end(), axes)) choices.push_back(axes);
      }
    }
  }
  return choices;
}

int64_t clip_frames(const Graph& graph, const TimeAxes& axes) {
  int64_t frames = 0;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!axes[i]) continue;
    const Tensor& input = *graph.inputs()[i];
    const int64_t length = input.shape[*axes[i]];
    require(length > 1, "the input ", quote(input.name), " has one frame already");
    require(frames == 0 || frames == length, "its inputs have clips of ", frames, " and of ", length, " frames");
    frames = length;
  }
  return frames;
}

struct Choice {
  TimeAnalysis analysis;
  int64_t clip_frames;
};

// The first choice that streams. If none does, the reason is that of the one which came furthest.
Choice analyze(const Model& model, const Context& context) {
  const Graph& graph = model.main();
  const std::vector<Op*> ops = graph.ops();
  const bool is_given = context.options.is_given(kTimeAxis);
  const bool has_layer = std::any_of(ops.begin(), ops.end(), [](auto* op) { return is_recurrent_layer(*op); });
  const std::vector<TimeAxes> choices = is_given ? std::vector<TimeAxes>{given_axes(model, context.options[kTimeAxis])}
                                                 : likely_axes(graph.inputs(), has_layer);
  std::string reason = "no input has several frames along axis 1; --time_axis names another";
  int64_t furthest = -1;
  for (const TimeAxes& axes : choices) {
    TimeAnalysis analysis(graph, axes);
    try {
      const int64_t frames = clip_frames(graph, axes);
      analysis.run();
      const auto is_streamed = [&](const Op* op) { return is_recurrent_layer(*op) && analysis.use(*op); };
      if (is_given || !has_layer || std::any_of(ops.begin(), ops.end(), is_streamed)) return {analysis, frames};
      if (furthest < 0) reason = "no recurrent layer runs along an axis of an input; --time_axis names the axis";
    } catch (const Decline& declined) {
      if (static_cast<int64_t>(analysis.analyzed_ops()) <= furthest) continue;
      furthest = static_cast<int64_t>(analysis.analyzed_ops());
      reason = declined.what();
      if (!is_given && !has_layer) reason += " (time was taken to be axis 1; --time_axis names another)";
    }
  }
  decline(reason);
}

void require_static_inputs(const Graph& graph) {
  for (const Tensor* input : graph.inputs()) {
    if (input->has_static_shape()) continue;
    std::string sizes = input->ranked ? "" : "SIZES";
    for (int64_t dim : input->shape) sizes += text(sizes.empty() ? "" : ",", dim < 0 ? "N" : text(dim));
    decline("the length of a clip is unknown. Give a typical one, with --input_shape ", printable(input->name), "=",
            sizes, "; the streaming model then runs for any number of calls");
  }
}

// Leaves each recurrent layer as one operator, and no arithmetic on shapes.
void prepare(Model& model, Context& context) {
  const std::vector<Tensor*>& inputs = model.main().inputs();
  const auto has_unknown_batch = [](const Tensor* input) { return input->rank() > 1 && input->shape[0] < 0; };
  const auto has_unknown_length = [](const Tensor* input) {
    return input->rank() > 1 && *std::min_element(input->shape.begin() + 1, input->shape.end()) < 0;
  };
  if (std::any_of(inputs.begin(), inputs.end(), has_unknown_batch) &&
      std::none_of(inputs.begin(), inputs.end(), has_unknown_length))
    run_passes(model, {&find_pass("dynamic_batch_to_single_batch")}, context);
  require_static_inputs(model.main());
  fold_constants(model, context);
  const Pass recognition = forced_recognition();
  run_passes(model, {&*kRemoveUnreadVariables, &recognition}, context);
  run_passes(model, {&*kFuseDilatedConv, &*kFuseTimeDistributed}, context);
  fold_constants(model, context);
  editing::remove_unused(model.main());
}

std::string describe(const Model& model, const Streaming& streaming) {
  int64_t bytes = 0;
  for (const StatePair& state : state_pairs(model))
    bytes += element_count(state.input->shape) * bit_width(state.input->type) / 8;
  const int64_t calls = (streaming.clip_frames + streaming.frames - 1) / streaming.frames;
  const int64_t filler = calls * streaming.frames - streaming.clip_frames;
  return text("a call takes ", streaming.frames, " of the clip's ", streaming.clip_frames, " frames, and passes on ",
              streaming.states, streaming.states == 1 ? " state" : " states", " of ", bytes, " bytes",
              filler ? text("; the last call ignores its last ", filler) : "");
}

void stream(Model& model, Context& context) {
  try {
    require(!read_streaming(model), "it streams already");
    require(model.entry_graphs().size() == 1, "it has several signatures, and each would need a state of its own");
    prepare(model, context);
    const Choice choice = analyze(model, context);
    const int64_t fewest = choice.analysis.frames_per_call();
    const int64_t frames = context.options[kFrames] ? context.options[kFrames] : fewest;
    require(frames % fewest == 0, "--frames must be a multiple of ", fewest, ", the product of its strides");
    require(frames < choice.clip_frames + fewest, "--frames is more than the ", choice.clip_frames, " of a clip");
    const Streaming streaming = rewrite_as_stream(model.main(), choice.analysis, frames, choice.clip_frames);
    write_streaming(model, streaming);
    context.changed(kName, nullptr, describe(model, streaming));
  } catch (const Decline& declined) {
    // The user asked for another interface, so the model as it was is no answer.
    fail("the model cannot stream: ", declined.what());
  }
}

const RegisterPass kStream({
    .name = kName,
    .help = "Turn a model of whole clips into one that takes a few frames, and passes its state in and out.",
    .effect = Pass::Effect::kChangesInterface,
    .stage = Pass::Stage::kPrepare,
    .priority = priority::kStream,
    .options = {&kFrames, &kTimeAxis},
    .run = stream,
});

}  // namespace
}  // namespace circleopt::streaming
