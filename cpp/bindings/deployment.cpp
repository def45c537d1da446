// A model's recurrent layers, and what keeps it from each target, as plain data.
#include "analysis/shapes.h"
#include "bindings/bindings.h"
#include "ir/verify.h"
#include "recurrent/lower/forms.h"
#include "recurrent/recognize/layers.h"
#include "rewrite/driver.h"
#include "support/names.h"
#include "targets/obstacles.h"

namespace circleopt::python {
namespace {

std::optional<int64_t> known(int64_t size) { return size < 0 ? std::nullopt : std::optional(size); }

void describe_cell(const LayerSummary& layer, py::dict& entry) {
  for (const char* key : {"activations", "reset_after", "backward", "mask", "weights"}) entry[key] = py::none();
  if (!layer.cell) return;
  const co_recurrent_cell& cell = *layer.cell;
  py::dict activations("candidate"_a = name_of(cell.candidate_activation));
  if (cell.kind != CO_CELL_SIMPLE) activations["gates"] = name_of(cell.gate_activation);
  if (cell.kind == CO_CELL_LSTM) activations["output"] = name_of(cell.output_activation);
  entry["activations"] = activations;
  if (cell.kind == CO_CELL_GRU) entry["reset_after"] = cell.reset_after;
  entry["backward"] = cell.backward;
  if (cell.mask != CO_MASK_NONE) entry["mask"] = cell.mask == CO_MASK_REPEAT ? "repeat" : "zero";
  entry["weights"] = py::dict("input"_a = text(layer.input_weights), "recurrent"_a = text(layer.recurrent_weights));
}

py::dict describe(const LayerSummary& layer) {
  py::dict entry("kind"_a = layer.kind, "form"_a = layer.form, "operator"_a = Text(layer.op->describe()),
                 "steps"_a = known(layer.steps), "batch"_a = known(layer.batch), "inputs"_a = known(layer.inputs),
                 "units"_a = known(layer.units), "reason"_a = Text(layer.reason));
  describe_cell(layer, entry);
  return entry;
}

py::dict describe(const Target& target, const Model& model) {
  py::list obstacles;
  for (const Obstacle& obstacle : find_obstacles(model, target))
    obstacles.append(py::dict("what"_a = Text(obstacle.what), "count"_a = obstacle.count));
  return py::dict("obstacles"_a = obstacles, "dynamic_shapes"_a = target.can.dynamic_shapes,
                  "format"_a = target.dialect == Dialect::kCircle ? "circle" : "tflite");
}

py::tuple survey(const Model& original) {
  if (original.is_edited()) verify(original);
  const std::unique_ptr<Model> model = original.clone();
  infer_shapes(*model);
  py::dict targets;
  for (const Target* target : file_targets()) targets[py::cast(target->name)] = describe(*target, *model);

  // A composite of ours is one layer, not the steps of its decomposition.
  const Pass reading = {.rules = [] { return std::vector{composite_to_layer_rule()}; }};
  Context context;
  run_passes(*model, {&reading}, context);
  py::list layers;
  for (const LayerSummary& layer : find_recurrent_layers(*model)) layers.append(describe(layer));
  return py::make_tuple(layers, targets);
}

const RegisterBindings kBindings([](py::module_& m) {
  m.def("survey", survey, "model"_a, "The recurrent layers, and for each target its obstacles and its kind of file.");
  m.def("shortened", [](const Text& name) { return shortened(name); });
});

}  // namespace
}  // namespace circleopt::python
