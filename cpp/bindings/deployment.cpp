// A model's recurrent layers, and what keeps it from each target, as plain data.
#include "analysis/shapes.h"
#include "bindings/bindings.h"
#include "ir/verify.h"
#include "recurrent/recognize/layers.h"
#include "targets/obstacles.h"

namespace circleopt::python {
namespace {

std::optional<int64_t> known(int64_t size) { return size < 0 ? std::nullopt : std::optional(size); }

py::dict describe(const LayerSummary& layer) {
  return py::dict("kind"_a = layer.kind, "form"_a = layer.form, "operator"_a = Text(layer.op->describe()),
                  "steps"_a = known(layer.steps), "batch"_a = known(layer.batch), "inputs"_a = known(layer.inputs),
                  "units"_a = known(layer.units), "reason"_a = Text(layer.reason));
}

py::tuple survey(const Model& original) {
  if (original.is_edited()) verify(original);
  const std::unique_ptr<Model> model = original.clone();
  infer_shapes(*model);
  py::list layers;
  for (const LayerSummary& layer : find_recurrent_layers(*model)) layers.append(describe(layer));
  py::dict targets;
  for (const Target* target : file_targets()) {
    py::list found;
    for (const Obstacle& obstacle : find_obstacles(*model, *target))
      found.append(py::dict("what"_a = Text(obstacle.what), "count"_a = obstacle.count));
    targets[py::cast(target->name)] = found;
  }
  return py::make_tuple(layers, targets);
}

const RegisterBindings kBindings([](py::module_& m) {
  m.def("survey", survey, "model"_a, "The recurrent layers, and by target the obstacles.");
});

}  // namespace
}  // namespace circleopt::python
