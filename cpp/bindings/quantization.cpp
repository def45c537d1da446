// The quantizer's edits. Python calibrates, and plans the scales.
#include "bindings/bindings.h"
#include "ops/recurrent/layer.h"
#include "quantization/plan.h"
#include "quantization/preparation.h"
#include "rewrite/editing.h"

namespace circleopt::python {
namespace {

using quantization::Plan;

// TensorInfo is not bound, since Tensor derives from it.
struct BoundForm {
  quantization::Form form;
};

BoundForm make_form(py::handle dtype, const Quantization* scales, const std::optional<py::array>& values,
                    const Text& name) {
  TensorInfo info = {.name = name, .type = to_type(dtype), .quantization = portable(scales)};
  if (values) {
    py::object keep;
    const Array array = from_numpy(*values, info.type, name, keep);
    info.shape = array.shape;
    info.data = Bytes::copy(array.data.data(), array.data.size());
  }
  return {std::make_shared<TensorInfo>(std::move(info))};
}

using BoundForms = std::vector<const BoundForm*>;

std::vector<quantization::Form> unbound(const BoundForms& given) {
  std::vector<quantization::Form> forms;
  for (const BoundForm* bound : given) forms.push_back(bound ? bound->form : nullptr);
  return forms;
}

py::tuple apply_plan(const Handle<Model>& model, const Plan& plan, const Text& target) {
  quantization::Quantized result = quantization::apply_plan(*model, plan, find_target(target));
  py::dict refusals;
  for (const auto& [op, reason] : result.refusals)
    refusals[py::cast(handle(model, const_cast<Op*>(op)))] = Text(reason);
  return py::make_tuple(Handle<Model>(std::move(result.model)), refusals);
}

py::dict describe_cell(const Op& op) {
  const co_recurrent_cell cell = decode_recurrent_attributes(op.custom_options).cell;
  const auto is_bounded = [](co_activation function) { return function != CO_ACT_LINEAR && function != CO_ACT_RELU; };
  bool has_bounded_state = is_bounded(cell.kind == CO_CELL_LSTM ? cell.output_activation : cell.candidate_activation);
  if (cell.kind != CO_CELL_SIMPLE) has_bounded_state &= is_bounded(cell.gate_activation);
  if (cell.kind == CO_CELL_GRU) has_bounded_state &= cell.gate_activation != CO_ACT_TANH;
  return py::dict("kind"_a = name_of(cell.kind), "backward"_a = cell.backward, "time_major"_a = cell.time_major,
                  "has_bounded_state"_a = has_bounded_state);
}

const RegisterBindings kBindings([](py::module_& m) {
  py::class_<BoundForm>(m, "Form", "A type with its scales, or with `values` a whole constant.")
      .def(py::init(&make_form), "dtype"_a, "quantization"_a = nullptr, "values"_a = py::none(), "name"_a = "");
  py::class_<Plan>(m, "QuantizationPlan", "The forms that the operands, results, inputs and outputs of a model take.")
      .def(py::init())
      .def(
          "set_operator",
          [](Plan& self, const Op& op, const BoundForms& operands, const BoundForms& results, bool widens_constants) {
            self.operators[&op] = {unbound(operands), unbound(results), widens_constants};
          },
          "op"_a, "operands"_a, "results"_a, "widens_constants"_a = false)
      .def("set_input", [](Plan& self, const Tensor& input, const BoundForm& form) { self.inputs[&input] = form.form; })
      .def("set_output",
           [](Plan& self, const Tensor& output, const BoundForms& forms) { self.outputs[&output] = unbound(forms); });
  m.def("apply_plan", apply_plan, "A quantized copy of the model, and why each refused operator stayed in float.");
  m.def("describe_cell", describe_cell, "What calibration must know of the internal recurrent operator.");
  m.def("has_int16_kernels", [](const Text& target) { return find_target(target).can.int16_activations; });
  m.def("has_hybrid_kernels", [](const Text& target) { return find_target(target).can.hybrid_kernels; });
  m.def("expose_layers", [](Model& model, const Text& target) {
    editing::check_editable(model);
    quantization::expose_layers(model, find_target(target));
  });
  m.def("rewrite_for_integers", [](Model& model) {
    editing::check_editable(model);
    quantization::rewrite_for_integers(model);
  });
  m.def(
      "share_equal_data",
      [](Model& model) {
        editing::check_editable(model);
        quantization::share_equal_data(model);
      },
      "Makes constants with equal bytes, in any subgraphs, share one buffer.");
});

}  // namespace
}  // namespace circleopt::python
