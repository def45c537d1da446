// A model as C, with its memory plan as plain data.
#include "analysis/shapes.h"
#include "bindings/bindings.h"
#include "codegen/c_text.h"
#include "codegen/compile.h"
#include "ir/verify.h"

namespace circleopt::python {
namespace {

using namespace codegen;

py::dict generate(const Model& original, const std::string& name, bool fuses_every_sequence) {
  verify(original);
  const std::unique_ptr<Model> model = original.clone();
  infer_shapes(*model);
  const Compiled compiled =
      compile(*model, name, fuses_every_sequence ? Fusion::kEverySequence : Fusion::kRecurrentLayers);
  const Program& program = compiled.program;

  py::list layers, steps, buffers, states;
  for (size_t index = 0; index < program.layers.size(); ++index) {
    const Layer& layer = program.layers[index];
    layers.append(py::make_tuple(layer.kind, Text(layer.name), layer.shape, layer.multiply_adds,
                                 compiled.sources.constant_bytes[index]));
  }
  for (const codegen::Loop& loop : compiled.schedule.loops)
    for (size_t step : loop.steps) steps.append(program.steps[step].layer);
  for (size_t index = 0; index < program.buffers.size(); ++index) {
    const Placement& placement = compiled.memory.buffers[index];
    const Buffer &buffer = program.buffers[index], &home = program.buffers[placement.home];
    const bool is_state = buffer.kind == Buffer::Kind::kState;
    if (!home.is_in_arena() || placement.bytes == 0 || (placement.lifetime.empty() && !is_state)) continue;
    const char* kind = is_state ? "state" : buffer.kind == Buffer::Kind::kScratch ? "scratch" : "tensor";
    const Lifetime lifetime = is_state ? Lifetime{0, std::ssize(program.steps) - 1} : placement.lifetime;
    buffers.append(py::make_tuple(buffer.name, kind, placement.offset, placement.bytes, lifetime.first, lifetime.last));
  }
  for (size_t state : program.streaming_states) states.append(compiled.memory.buffers[state].offset);
  const auto shapes = [](const std::vector<codegen::Port>& ports) {
    std::vector<Shape> result;
    for (const codegen::Port& port : ports) result.push_back(port.tensor->shape);
    return result;
  };
  return py::dict("code"_a = compiled.sources.code, "constants"_a = compiled.sources.constants,
                  "kernel_files"_a = compiled.sources.kernel_files, "arena_bytes"_a = compiled.memory.arena_bytes,
                  "state_bytes"_a = compiled.memory.state_bytes, "state_offsets"_a = states, "layers"_a = layers,
                  "steps"_a = steps, "buffers"_a = buffers, "input_shapes"_a = shapes(program.inputs),
                  "output_shapes"_a = shapes(program.outputs));
}

const RegisterBindings kBindings([](py::module_& m) {
  m.def("generate_c", generate, "model"_a, "name"_a, "fuses_every_sequence"_a,
        "The C for a model that was lowered for the target c, and its memory plan.");
  m.def("c_comment_text", [](const Text& name) { return comment_text(name); });
  m.def("c_type", [](py::handle type) { return c_type(to_type(type)); });
  m.def("c_float", [](float value) { return literal(value); });
  m.def("c_array", [](py::handle type, py::handle data) { return array_initializer(to_type(type), to_bytes(data)); });
});

}  // namespace
}  // namespace circleopt::python
