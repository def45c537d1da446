// The recurrent layer, and variables.
#include "codegen/operators/parameters.h"
#include "ops/recurrent/layer.h"

namespace circleopt::codegen {
namespace {

// The kernels update the final state in place, so it starts as the initial one.
Operand start_state(const Tensor* initial, const Tensor* final, Lowering& out) {
  if (!final) return out.temporary("absent", TensorType::FLOAT32, 0);
  const Operand state = out.result(final);
  if (!initial || (initial->is_constant() && initial->data.view().find_first_not_of('\0') == std::string_view::npos)) {
    out.fill(state, "0");
    return state;
  }
  check(state.type == TensorType::FLOAT32 || affine_of(described(*initial)) == affine_of(described(*final)),
        "its initial and final states have different scales");
  out.copy(state, View(final->shape), out.operand(initial), View(initial->shape).broadcast_to(final->shape));
  return state;
}

void recurrent_layer(const Op& op, Lowering& out) {
  const RecurrentLayer layer = RecurrentLayer::of(op);
  const PackedLayer packed = pack_recurrent(layer);
  const std::string params = out.describe(packed);
  const int64_t units = layer.units();
  const Shape space = {layer.input->shape[0], layer.input->shape[1]};
  const auto by_frame = [&](Operand operand, int64_t size) { return operand.at({space[1] * size, size}, size); };
  const auto by_row = [&](Operand operand, int64_t size) {
    std::vector<int64_t> strides(2);
    strides[layer.batch_axis()] = size;
    return written(operand.at(strides, size));
  };
  const Operand state = start_state(layer.initial_state, layer.final_state, out);
  const Operand cell = start_state(layer.initial_cell, layer.final_cell, out);
  Step step{.space = space,
            .accesses = {by_row(state, units), by_frame(out.operand(layer.input), layer.features()),
                         by_row(cell, layer.final_cell ? units : 0), out.scratch(packed.scratch_bytes)},
            .order = layer.cell.backward ? Step::Order::kBackward : Step::Order::kForward};
  const auto add_access = [&](Access access) {
    step.accesses.push_back(std::move(access));
    return step.accesses.size() - 1;
  };

  std::string is_live = layer.mask ? text("@", add_access(by_frame(out.operand(layer.mask), 1)), " != 0") : "";
  step.code = text(layer.mask ? text("if (", is_live, ") ") : "", packed.function, "(", params, ", $1, $0, $2, $3);");
  if (layer.sequence->is_used()) {
    const Operand sequence = out.result(layer.sequence);
    const std::string frame = text("$", add_access(written(by_frame(sequence, units))));
    const std::string size = text(units, " * sizeof(", c_type(sequence.type), ")");
    const std::string give = layer.is_integer() ? text(packed.output_function, "(", params, ", $0, ", frame, ");")
                                                : text("memcpy(", frame, ", $0, ", size, ");");
    if (layer.cell.mask == CO_MASK_REPEAT) {  // the state is the last output, once there has been one
      const Operand has_begun = out.temporary("has_begun", TensorType::BOOL, layer.batch());
      out.fill(has_begun, "0");
      const std::string flag = text("@", add_access(by_row(has_begun, 1)));
      step.code += text("\nif (", is_live, ") ", flag, " = 1;");
      is_live = flag + " != 0";
    }
    const std::string give_zeros =
        text("for (int32_t k = 0; k < ", units, "; ++k) (", frame, ")[k] = ", zero_of(*layer.sequence), ";");
    step.code +=
        "\n" + (layer.mask ? text("if (", is_live, ") {\n  ", give, "\n} else {\n  ", give_zeros, "\n}") : give);
  }
  out.layer().multiply_adds = element_count(space) * layer.gates() * units * (layer.features() + units);
  out.add(std::move(step));
  if (layer.keeps_state()) out.assign_variable(*layer.initial_state, state);
  if (layer.initial_cell && layer.initial_cell->is_variable) out.assign_variable(*layer.initial_cell, cell);
}

const Op& handle_of(const Op& op) {
  const Op* handle = op.input(0) ? op.input(0)->producer() : nullptr;
  check(handle && handle->code == OpCode::VAR_HANDLE, "it is not known which variable its handle names");
  return *handle;
}

void var_handle(const Op&, Lowering&) {}

void read_variable(const Op& op, Lowering& out) {
  check(op.outputs().size() == 1, "it has ", op.outputs().size(), " results");
  out.bind(op.output(), out.read_variable(handle_of(op), *op.output()));
}

void assign_variable(const Op& op, Lowering& out) { out.assign_variable(handle_of(op), out.operand(op.input(1))); }

void call_once(const Op& op, Lowering& out) { out.initialize_variables(*op.callees.at(0)); }

const RegisterEmitters kEmitters = {
    {OpCode::CUSTOM, recurrent_layer},      {OpCode::VAR_HANDLE, var_handle},
    {OpCode::READ_VARIABLE, read_variable}, {OpCode::ASSIGN_VARIABLE, assign_variable},
    {OpCode::CALL_ONCE, call_once},
};

}  // namespace
}  // namespace circleopt::codegen
