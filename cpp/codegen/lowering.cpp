#include "codegen/lowering.h"

#include "codegen/operators/parameters.h"
#include "format/streaming.h"
#include "ops/core/operands.h"
#include "ops/recurrent/layer.h"
#include "support/limits.h"

namespace circleopt::codegen {
namespace {

using Kind = Buffer::Kind;

std::map<OpCode, Emitter>& emitters() {
  static std::map<OpCode, Emitter> registry;
  return registry;
}

// A sequence divides into its steps, and an image into its rows.
int64_t frame_count(const Shape& shape) {
  if (shape.size() < 2) return 1;
  if (shape.size() == 4 && shape[1] > 1) return shape[0] * shape[1];
  return element_count(shape, 0, shape.size() - 1);
}

bool is_dense(const View& view) {
  const View dense(view.shape);
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    if (view.shape[axis] > 1 && view.strides[axis] != dense.strides[axis]) return false;
  return true;
}

Bytes zeros_like(const Tensor& tensor) {
  const Value like = described(tensor);
  std::vector<uint8_t> elements(like.byte_size());
  fill_zero(like, elements.data(), like.count());
  return Bytes::adopt(std::move(elements));
}

// Drops the axes of one iteration, and merges neighbours that every access walks as one.
void simplify_space(Step& step) {
  size_t kept = 0;
  for (size_t axis = 0; axis < step.space.size(); ++axis) {
    if (step.space[axis] == 1) continue;
    const bool merges = kept > 0 && std::ranges::all_of(step.accesses, [&](const Access& access) {
                          return access.strides[kept - 1] == access.strides[axis] * step.space[axis];
                        });
    if (merges) {
      step.space[kept - 1] *= step.space[axis];
    } else {
      step.space[kept++] = step.space[axis];
    }
    for (Access& access : step.accesses) access.strides[kept - 1] = access.strides[axis];
  }
  step.space.resize(kept);
  for (Access& access : step.accesses) access.strides.resize(kept);
}

void remove_dead_steps(Program& program) {
  std::vector<bool> is_needed;
  for (const Buffer& buffer : program.buffers)
    is_needed.push_back(buffer.kind == Kind::kOutput || buffer.kind == Kind::kState);
  std::vector<Step> live;
  for (size_t index = program.steps.size(); index-- > 0;) {
    Step& step = program.steps[index];
    if (std::ranges::none_of(step.accesses, [&](const Access& a) { return a.is_written && is_needed[a.buffer]; }))
      continue;
    for (const Access& access : step.accesses) is_needed[access.buffer] = true;
    live.push_back(std::move(step));
  }
  std::ranges::reverse(live);
  program.steps = std::move(live);
}

template <class T>
constexpr TensorType kElementType = std::is_same_v<T, float>     ? TensorType::FLOAT32
                                    : std::is_same_v<T, int8_t>  ? TensorType::INT8
                                    : std::is_same_v<T, int16_t> ? TensorType::INT16
                                    : std::is_same_v<T, int32_t> ? TensorType::INT32
                                                                 : TensorType::INT64;

}  // namespace

RegisterEmitters::RegisterEmitters(std::initializer_list<std::pair<OpCode, Emitter>> entries) {
  emitters().insert(entries.begin(), entries.end());
}

bool has_emitter(OpCode code) { return code != OpCode::CUSTOM && emitters().contains(code); }

Access written(Access access) {
  access.is_written = true;
  return access;
}

std::string zero_of(const Tensor& tensor) {
  return is_quantized(described(tensor)) ? literal(affine_of(described(tensor)).zero_point) : "0";
}

Program Lowering::lower(const Model& model) {
  const Graph& graph = model.main();
  const std::vector<StatePair> pairs = state_pairs(model);
  Lowering out;
  out.begin_layer("INPUT", nullptr);
  for (size_t index = 0; index + pairs.size() < graph.inputs().size(); ++index) {
    const Tensor* input = graph.inputs()[index];
    check(input->has_static_shape(), "the shape of the input ", quote(input->name), " is not static");
    out.bind(input, out.new_buffer({Kind::kInput, text("input", index), input->type, element_count(input->shape)}));
    out.program_.inputs.push_back({out.operand(input).buffer, input});
  }
  for (const StatePair& pair : pairs) {
    const Operand stored = out.states_[out.new_state(*pair.input, zeros_like(*pair.input))].stored;
    out.bind(pair.input, stored);
    out.program_.streaming_states.push_back(stored.buffer);
  }

  std::string refusals;
  for (const Op* op = graph.first(); op; op = op->next()) {
    poll_interrupt();
    try {
      out.lower(*op);
    } catch (const Error& error) {
      refusals += text(refusals.empty() ? "" : "; ", op->describe(), ": ", error.what());
      out.is_trial_ = true;  // so that the operators after it are heard too
    }
  }
  check(refusals.empty(), "cannot compile ", refusals);

  out.begin_layer("OUTPUT", nullptr);
  for (size_t index = 0; index + pairs.size() < graph.outputs().size(); ++index) out.add_output(graph.outputs()[index]);
  out.begin_layer("STATE", nullptr);
  for (size_t index = 0; index < pairs.size(); ++index) {
    const Tensor &input = *pairs[index].input, &output = *pairs[index].output;
    Operand& latest = out.states_[index].latest = out.operand(&output);
    if (input.type == output.type && same_quantization(input, output)) continue;
    latest = out.temporary("rescaled", input.type, latest.count);
    out.copy_rescaled(latest, View(output.shape), input, out.operand(&output), output);
  }
  out.store_states();
  remove_dead_steps(out.program_);
  return std::move(out.program_);
}

std::string Lowering::obstacle(const Op& op) {
  Lowering trial;
  trial.is_trial_ = true;
  try {
    trial.lower(op);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

void Lowering::begin_layer(std::string kind, const Tensor* result) {
  stem_ = result ? text(lower_case(kind), "_", program_.layers.size()) : lower_case(kind);
  program_.layers.push_back({std::move(kind), result ? result->name : "", result ? result->shape : Shape()});
}

void Lowering::lower(const Op& op) {
  const bool is_layer = is_recurrent_layer(op);
  check(is_layer || has_emitter(op.code), "there is no kernel for it");
  // Inference cannot check an operator whose shapes come from a variable or from a subgraph.
  const bool is_about_state = op.code == OpCode::READ_VARIABLE || op.code == OpCode::CALL_ONCE;
  check(op.is_checked || is_about_state, "its operands do not fit it");
  for (const auto* side : {&op.inputs(), &op.outputs()})
    for (const Tensor* tensor : *side)
      check(!tensor || tensor->type == TensorType::RESOURCE || tensor->has_static_shape(), "its shapes are not static");
  begin_layer(is_layer ? std::string(circleopt::name_of(RecurrentLayer::of(op).cell.kind)) : op.name(), op.output());
  emitters().at(op.code)(op, *this);
}

std::string Lowering::new_name(std::string_view role) {
  std::string name = role.empty() ? stem_ : text(stem_, "_", role);
  const int earlier = name_counts_[name]++;
  return earlier ? text(name, "_", earlier) : name;
}

Operand Lowering::new_buffer(Buffer buffer) {
  c_type(buffer.type);
  check(buffer.count <= INT32_MAX / static_cast<int64_t>(element_size(buffer.type)), "a tensor of ", buffer.count,
        " elements is too large: generated code counts bytes in 32 bits");
  program_.buffers.push_back(buffer);
  return {program_.buffers.size() - 1, 0, buffer.count, buffer.type};
}

Operand Lowering::operand(const Tensor* tensor) {
  check(tensor != nullptr, "an operand is missing");
  if (const auto found = operands_.find(tensor); found != operands_.end()) return found->second;
  if (tensor->is_variable) {
    const size_t state = new_state(*tensor, tensor->data.empty() ? zeros_like(*tensor) : tensor->data);
    variable_tensors_[tensor] = state;
    return operands_[tensor] = states_[state].stored;
  }
  if (tensor->is_stored()) {
    check(tensor->is_constant(), "its operand ", quote(tensor->name), " is sparse or compressed");
    return operands_[tensor] = constant("constant", tensor->type, tensor->data);
  }
  check(is_trial_ || element_count(tensor->shape) == 0, "the tensor ", quote(tensor->name), " has no value");
  return result(tensor);
}

Operand Lowering::result(const Tensor* tensor) {
  const int64_t count = element_count(tensor->shape);
  return operands_[tensor] =
             new_buffer({Kind::kTemporary, new_name(""), tensor->type, count, frame_count(tensor->shape)});
}

void Lowering::bind_view(const Tensor* tensor, Operand source, const View& view) {
  if (!is_dense(view)) return copy(result(tensor), View(view.shape), source, view);
  bind(tensor, {source.buffer, source.offset + view.offset, element_count(view.shape), source.type});
}

Operand Lowering::temporary(std::string_view role, TensorType type, int64_t count) {
  return new_buffer({Kind::kTemporary, new_name(role), type, count});
}

Access Lowering::scratch(int64_t bytes) {
  return new_buffer({Kind::kScratch, new_name("scratch"), TensorType::UINT8, bytes}).whole();
}

Access Lowering::counter(std::vector<int64_t> strides) {
  return new_buffer({Kind::kCounter}).at(std::move(strides), 1);
}

Operand Lowering::constant(std::string_view role, TensorType type, Bytes elements, Bytes paired_rows) {
  const std::string element_type = c_type(type);
  const std::tuple content(type, elements.view(), paired_rows.view());
  if (const auto found = constants_.find(content); found != constants_.end()) return found->second;
  const int64_t count = elements.size() / element_size(type);
  const std::string name = new_name(role);
  const std::string declaration =
      text("static const ", element_type, " ", name, "[", count, "]", type == TensorType::INT8 ? " CO_ALIGNED" : "");
  program_.definitions.push_back({name, declaration, "", type, elements, program_.layers.size() - 1, paired_rows});
  return constants_[content] = new_buffer({Kind::kConstant, name, type, count, 1, elements});
}

std::string Lowering::describe(std::string_view type, const Fields& fields) {
  std::string initializer = "{\n";
  for (const Field& field : fields) initializer += text("  .", field.name, " = ", field.value, ",\n");
  initializer += "}";
  std::string& name = descriptors_[text(type, initializer)];
  if (name.empty()) {
    name = new_name("params");
    program_.definitions.push_back({.name = name,
                                    .declaration = text("static const ", type, " ", name),
                                    .initializer = initializer,
                                    .layer = program_.layers.size() - 1});
  }
  return "&" + name;
}

std::string Lowering::describe(const PackedLayer& packed) {
  program_.headers.insert(packed.headers.begin(), packed.headers.end());
  Fields fields;
  for (const DescriptorField& field : packed.fields) {
    std::string role = field.designator;
    std::ranges::replace(role, '.', '_');
    const auto add_field = [&]<class T>(const T& content) {
      if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
        fields.emplace_back(field.designator, content);
      } else if constexpr (std::is_same_v<T, PackedMatrix>) {
        const Operand matrix =
            constant(role, TensorType::INT8, Bytes::adopt(content.strips), Bytes::adopt(content.paired_rows));
        fields.emplace_back(field.designator, name_of(matrix));
      } else {
        fields.emplace_back(field.designator, name_of(constant(role, kElementType<typename T::value_type>, content)));
      }
    };
    std::visit(add_field, field.content);
  }
  return describe(packed.type, fields);
}

void Lowering::add(Step step) {
  if (element_count(step.space) == 0 || step.accesses[0].extent == 0) return;
  step.layer = program_.layers.size() - 1;
  step.accesses[0].is_written = true;
  for (Access& access : step.accesses) access.strides.resize(step.space.size());
  simplify_space(step);
  program_.steps.push_back(std::move(step));
}

void Lowering::copy(Operand to, const View& to_view, Operand from, const View& from_view) {
  check(to.type == from.type, "it turns ", from.type, " into ", to.type);
  add({.space = to_view.shape,
       .accesses = {to.at(to_view), from.at(from_view)},
       .code = "@0 = @1;",
       .run_code = text("memcpy($0, $1, # * sizeof(", c_type(to.type), "));"),
       .is_in_place = true,
       .is_copy = true});
}

// In the arithmetic of TFLite's CONCATENATION.
void Lowering::copy_rescaled(Operand to, const View& to_view, const Tensor& to_like, Operand from,
                             const Tensor& from_like) {
  const Value source = described(from_like), result = described(to_like);
  const View from_view(to_view.shape);
  if (!is_quantized(source) || !is_quantized(result) || (to.type == from.type && same_quantization(to_like, from_like)))
    return copy(to, to_view, from, from_view);
  const float scale = affine_of(source).scale * (1 / affine_of(result).scale);
  const float bias = static_cast<float>(-affine_of(source).zero_point) * scale;
  include("real");
  const std::string real = text("(float)@1 * ", literal(scale), " + ", literal(bias));
  add({.space = to_view.shape,
       .accesses = {to.at(to_view), from.at(from_view)},
       .code = text("@0 = (", c_type(to.type), ")",
                    quantized(real, {1, affine_of(result).zero_point}, range_of(to.type)), ";")});
}

void Lowering::hurry() {
  if (!program_.steps.empty() && program_.steps.back().layer + 1 == program_.layers.size())
    program_.steps.back().is_eager = true;
}

void Lowering::fill(Operand to, const std::string& value) {
  const std::string clear = value == "0" ? text("memset($0, 0, # * sizeof(", c_type(to.type), "));") : "";
  add({.space = {to.count}, .accesses = {to.rows(1)}, .code = text("@0 = ", value, ";"), .run_code = clear});
}

bool Lowering::covers_temporary(Operand operand) const {
  const Buffer& buffer = program_.buffers[operand.buffer];
  return buffer.kind == Kind::kTemporary && buffer.count == operand.count;
}

// A result that fills its buffer is computed in the caller's memory. Any other is copied there.
void Lowering::add_output(const Tensor* tensor) {
  const std::string name = text("output", program_.outputs.size());
  Operand value = operand(tensor);
  if (covers_temporary(value)) {
    program_.buffers[value.buffer].kind = Kind::kOutput;
    program_.buffers[value.buffer].name = name;
  } else {
    const Operand port = new_buffer({Kind::kOutput, name, value.type, value.count});
    copy(port, value);
    hurry();
    value = port;
  }
  program_.outputs.push_back({value.buffer, tensor});
}

size_t Lowering::new_state(const Tensor& like, Bytes initial) {
  const Operand stored =
      new_buffer({Kind::kState, text("state", states_.size()), like.type, element_count(like.shape), 1, initial});
  check(initial.size() == stored.count * element_size(like.type), "the variable ", quote(like.name),
        " starts with another shape than it is read with");
  states_.push_back({stored, stored});
  return states_.size() - 1;
}

Lowering::Variable& Lowering::variable_of(const Op& handle) {
  return variables_[{handle.string_option("container"), handle.string_option("shared_name")}];
}

Operand Lowering::read_variable(const Op& handle, const Tensor& like) {
  if (is_trial_) return result(&like);
  Variable& variable = variable_of(handle);
  const std::string name = quote(handle.string_option("shared_name"));
  if (!variable.value) {
    check(variable.initial != nullptr, "the variable ", name, " is read before it is assigned");
    check(variable.initial->type == like.type, "the variable ", name, " holds ", variable.initial->type);
    variable.state = new_state(like, variable.initial->data);
    variable.value = states_[*variable.state].stored;
  }
  check(variable.value->type == like.type && variable.value->count == element_count(like.shape), "the variable ", name,
        " is read with another type or shape than it was assigned");
  return *variable.value;
}

void Lowering::assign_variable(const Op& handle, Operand value) {
  Variable& variable = variable_of(handle);
  variable.value = value;
  if (variable.state) states_[*variable.state].latest = value;
}

void Lowering::assign_variable(const Tensor& variable, Operand value) {
  operand(&variable);
  check(variable_tensors_.contains(&variable), "its state ", quote(variable.name), " is also an input or a result");
  states_[variable_tensors_.at(&variable)].latest = value;
  bind(&variable, value);
}

void Lowering::initialize_variables(const Graph& initializer) {
  for (const Op* op = initializer.first(); op; op = op->next()) {
    if (op->code == OpCode::VAR_HANDLE) continue;
    check(op->code == OpCode::ASSIGN_VARIABLE && op->is_checked && op->input(1)->is_constant(),
          "its subgraph does more than assign constants to variables");
    const Op* handle = op->input(0)->producer();
    check(handle && handle->code == OpCode::VAR_HANDLE, "it is not known which variable its subgraph assigns");
    Variable& variable = variable_of(*handle);
    check(!variable.value, "it initializes a variable that is in use already");
    variable.initial = op->input(1);
  }
}

void Lowering::store_states() {
  std::erase_if(states_, [](const State& state) {
    return state.latest.buffer == state.stored.buffer && state.latest.count == state.stored.count;
  });
  // A value that lies in another state is set aside first, as that state may be overwritten before this one.
  for (State& state : states_) {
    check(state.latest.type == state.stored.type && state.latest.count == state.stored.count,
          "a state changes its type or its shape from call to call");
    if (program_.buffers[state.latest.buffer].kind != Kind::kState) continue;
    const Operand aside = temporary("old", state.latest.type, state.latest.count);
    copy(aside, state.latest);
    state.latest = aside;
  }
  for (const State& state : states_) {
    copy(state.stored, state.latest);
    hurry();
  }
}

}  // namespace circleopt::codegen
