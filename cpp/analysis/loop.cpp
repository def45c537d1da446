#include "analysis/loop.h"

#include <algorithm>

#include "analysis/effects.h"
#include "analysis/index_math.h"
#include "analysis/shapes.h"
#include "ir/constants.h"
#include "ops/control/tensor_list.h"
#include "support/decline.h"

namespace circleopt {
namespace {

using Kind = Role::Kind;

constexpr int kDeepestCondition = 8;
constexpr int64_t kLargestCount = 1 << 30;  // a counter that stays below it does not wrap

size_t position(const Graph& graph, const Tensor* input) {
  return std::find(graph.inputs().begin(), graph.inputs().end(), input) - graph.inputs().begin();
}

// A copy in `graph` of a constant, or of float16 weights with the DEQUANTIZE that reads them. Null for other tensors.
Tensor* import_constant(Graph& graph, const Tensor& tensor) {
  if (tensor.is_constant()) return graph.add_tensor(tensor);
  const Op* op = tensor.producer();
  if (!op || op->code != OpCode::DEQUANTIZE || !op->is_checked || !op->input(0)->is_constant()) return nullptr;
  return graph.add_op(*op, {graph.add_tensor(*op->input(0))}, {graph.add_tensor(tensor)}, graph.first())->output();
}

int64_t known_scalar(const Tensor* tensor) {
  if (const auto number = constant_int(tensor)) return std::max(*number, kUnknown);
  const auto& known = tensor->known_elements;
  return known && known->size() == 1 && is_symbol(known->front()) ? known->front() : kUnknown;
}

// The axis on which a SLICE or STRIDED_SLICE takes one computed index, if it takes all of every other axis.
std::optional<size_t> indexed_axis(const Op& op) {
  const bool strided = op.code == OpCode::STRIDED_SLICE;
  if (strided && (op.int_option("ellipsis_mask") || op.int_option("new_axis_mask") || op.int_option("offset")))
    return std::nullopt;
  const Shape& shape = op.input(0)->shape;
  std::optional<size_t> found;
  for (size_t axis = 0; axis < shape.size() && static_cast<int64_t>(axis) < element_count(op.input(1)->shape); ++axis) {
    const auto masked = [&](const char* mask) { return strided && axis < 31 && (op.int_option(mask) >> axis & 1); };
    const auto begin = index_of(op.input(1), axis);
    if (!begin || (strided && !element_is(op.input(3), axis, 1))) return std::nullopt;
    if (begin->base && !found && !masked("begin_mask")) {
      const bool one =
          strided ? masked("shrink_axis_mask") || (!masked("end_mask") && index_of(op.input(2), axis) == *begin + 1)
                  : element_is(op.input(2), axis, 1);
      if (!one) return std::nullopt;
      found = axis;
      continue;
    }
    const bool to_end = (strided ? masked("end_mask") : element_is(op.input(2), axis, -1)) ||
                        (shape[axis] >= 0 && element_is(op.input(2), axis, shape[axis]));
    if (!(begin->is(0) || masked("begin_mask")) || !to_end || masked("shrink_axis_mask")) return std::nullopt;
  }
  return element_count(op.input(1)->shape) > 0 ? found : std::nullopt;
}

}  // namespace

Tensor* skip_copies(Tensor* tensor) {
  while (const Op* op = tensor->producer()) {
    if (!op->is_checked || (op->code != OpCode::CAST && op->code != OpCode::RESHAPE)) break;
    const Tensor* source = op->input(0);
    if (source->type != tensor->type || !same_shape(source->shape, tensor->shape) ||
        !same_quantization(*source, *tensor))
      break;
    tensor = op->input(0);
  }
  return tensor;
}

int64_t length_of(const Tensor* sequence) {
  if (sequence->type != TensorType::VARIANT) return sequence->rank() ? sequence->shape[0] : kUnknown;
  const Op* op = sequence->producer();
  return op && op->is_checked && op->is_custom(kListReserve) ? known_scalar(op->input(1)) : kUnknown;
}

Loop::Copy::Copy(const Graph& original) : graph(original.model().add_copy(original)) {}

Loop::Copy::~Copy() {
  Model& model = graph->model();
  const bool was_edited = model.main().is_edited;
  model.remove_graphs({graph});
  model.main().is_edited = was_edited;
}

Loop::Loop(const Op& op)
    : op_(op), condition_(*op.callees.at(0)), body_(*op.callees.at(1)), roles_(op.inputs().size()) {
  for (size_t i = 0; i < roles_.size(); ++i) {
    if (!op.input(i)->ranked) decline("the rank of its operand ", quote(op.input(i)->name), " is not known");
    for (const Graph* graph : {condition_.graph, body_.graph})
      require(position(*graph, graph->inputs()[i]) == i, "one tensor stands for two of its operands");
    if (skip_copies(body().outputs()[i]) == body().inputs()[i]) roles_[i].kind = Kind::kInvariant;
  }
  specialize(*condition_.graph);
  specialize(body());
  settle_shapes();
  for (size_t i = 0; i < roles_.size(); ++i) roles_[i] = role_of(i);
  for (const Op* inner : condition_.graph->ops())
    if (!is_pure(*inner)) decline("its condition uses ", inner->name(), ", which may read or change state");
  trips_ = trips_allowed(condition_.graph->outputs()[0], 0);
  bypass_no_op_guards();
  for (size_t i = 0; i < roles_.size(); ++i)  // now that the counters are known
    if (roles_[i].kind == Kind::kCarried) roles_[i] = as_stacked(i).value_or(roles_[i]);
  for (const Role& role : roles_)
    require(std::abs(role.index.at(std::max<int64_t>(trips_, 0))) <= kLargestCount, "one of its counters may overflow");
}

void Loop::specialize(Graph& graph) const {
  for (size_t i = 0; i < roles_.size(); ++i) {
    Tensor* input = graph.inputs()[i];
    input->shape = op_.input(i)->shape;
    input->ranked = true;
    if (roles_[i].kind != Kind::kInvariant) continue;
    input->known_elements = op_.input(i)->known_elements;
    if (Tensor* constant = import_constant(graph, *op_.input(i)))
      for (const Use& use : std::vector<Use>(input->uses())) use.op->set_input(use.index, constant);
  }
}

// A dimension that the body changes gets a symbol of its own, until the shapes hold in every iteration.
void Loop::settle_shapes() {
  for (bool changed = true; changed;) {
    changed = false;
    infer_graph(body());
    for (size_t i = 0; i < roles_.size(); ++i) {
      Shape& shape = body().inputs()[i]->shape;
      const Tensor& next = *body().outputs()[i];
      if (!next.ranked || next.rank() != shape.size())
        decline("the rank of ", quote(op_.input(i)->name), " changes in the loop");
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == next.shape[axis] || shape[axis] != op_.input(i)->shape[axis]) continue;
        shape[axis] = body().model().new_symbol();
        changed = true;
      }
    }
  }
  for (size_t i = 0; i < roles_.size(); ++i) condition_.graph->inputs()[i]->shape = body().inputs()[i]->shape;
  infer_graph(*condition_.graph);
}

// JAX clamps an index to its sequence, and wraps a negative one, though the counter never leaves the range.
void Loop::bypass_no_op_guards() {
  for (const Op* op : body().ops()) {
    Tensor* chosen = op->is_checked && trips_ > 0 ? always_chosen(*op) : nullptr;
    if (!chosen || !is_integer(chosen->type) || chosen->is_quantized() || chosen->shape != op->output()->shape)
      continue;
    for (const Use& use : std::vector<Use>(op->output()->uses())) use.op->set_input(use.index, chosen);
  }
}

// The operand that a MINIMUM, MAXIMUM or SELECT gives in every iteration, or null.
Tensor* Loop::always_chosen(const Op& op) const {
  using enum BuiltinOperator;
  if (op.code == MINIMUM || op.code == MAXIMUM) {
    for (size_t low : {0, 1})
      if (always_less(op.input(low), op.input(1 - low), /*or_equal=*/true) == true)
        return op.input(op.code == MINIMUM ? low : 1 - low);
    return nullptr;
  }
  const Op* test = op.code == SELECT || op.code == SELECT_V2 ? op.input(0)->producer() : nullptr;
  if (!test || test->code != LESS || !test->is_checked) return nullptr;
  const std::optional<bool> holds = always_less(test->input(0), test->input(1), /*or_equal=*/false);
  return holds ? op.input(*holds ? 1 : 2) : nullptr;
}

// Nothing unless the answer is the same in every iteration. Between progressions, the first and the last tell.
std::optional<bool> Loop::always_less(const Tensor* a, const Tensor* b, bool or_equal) const {
  if (element_count(a->shape) != 1 || element_count(b->shape) != 1) return std::nullopt;
  const auto left = progression(body(), a), right = progression(body(), b);
  if (!left || !right) return std::nullopt;
  for (const Progression& side : {*left, *right})
    if (std::max(std::abs(side.first), std::abs(side.stride)) > kLargestCount ||
        std::abs(side.at(trips_ - 1)) > kLargestCount)
      return std::nullopt;
  const auto holds = [&](int64_t trip) { return left->at(trip) < right->at(trip) + or_equal; };
  return holds(0) == holds(trips_ - 1) ? std::optional(holds(0)) : std::nullopt;
}

Role Loop::role_of(size_t operand) const {
  if (roles_[operand].kind == Kind::kInvariant) return roles_[operand];
  const Tensor* input = body().inputs()[operand];
  Tensor* next = body().outputs()[operand];
  const auto step = element_count(input->shape) == 1 ? index_of(next) : std::nullopt;
  const auto start = index_of(op_.input(operand));
  if (step && step->base == input && step->scale == 1 && start && !start->base)
    return {Kind::kCounter, {start->offset, step->offset}, next};
  return {input->is_used() ? Kind::kCarried : Kind::kOverwritten, {}, next};
}

std::optional<Role> Loop::as_stacked(size_t operand) const {
  const Tensor* input = body().inputs()[operand];
  // The sequence is only written to if, from the input to the output, nothing else reads it.
  const Tensor* written = body().outputs()[operand];
  if (!written->uses().empty() || std::count(body().outputs().begin(), body().outputs().end(), written) > 1 ||
      input->is_output())
    return std::nullopt;
  for (const Tensor* source = skip_copies(body().outputs()[operand]); written != source;)
    if (!(written = written->producer()->input(0))->has_one_use()) return std::nullopt;
  const Op* write = written->producer();
  if (!write || !write->is_checked) return std::nullopt;

  std::optional<Progression> index;
  Tensor* row = nullptr;
  size_t reads = 1;
  if (write->is_custom(kListSetItem) && write->input(0) == input) {
    index = progression(body(), write->input(1));
    row = write->input(2);
  } else if (const auto update = match_row_update(*write); update && update->sequence == input) {
    const bool sliced = write->code == OpCode::CONCATENATION;
    if (sliced && !(write->input(0)->has_one_use() && write->input(2)->has_one_use())) return std::nullopt;
    index = progression(body(), sliced ? write->input(0)->producer()->input(2) : write->input(2));
    row = update->row;
    reads += sliced;
  }
  if (!index || input->uses().size() != reads || row == input) return std::nullopt;
  return Role{Kind::kStacked, *index, row};
}

std::optional<Progression> Loop::progression(const Graph& graph, const Tensor* tensor, size_t element) const {
  const auto index = index_of(tensor, element);
  if (!index) return std::nullopt;
  if (!index->base) return Progression{index->offset, 0};
  const size_t operand = position(graph, index->base);
  if (operand == roles_.size() || roles_[operand].kind != Kind::kCounter) return std::nullopt;
  const Progression& counter = roles_[operand].index;
  return Progression{index->scale * counter.first + index->offset, index->scale * counter.stride};
}

int64_t Loop::trips_allowed(const Tensor* condition, int depth) const {
  using enum BuiltinOperator;
  const Op* test = condition->producer();
  require(test && test->is_checked && element_count(condition->shape) == 1 && depth < kDeepestCondition,
          "its condition does not compare a counter with a limit");
  if (test->code == LOGICAL_AND) {
    const int64_t a = trips_allowed(test->input(0), depth + 1), b = trips_allowed(test->input(1), depth + 1);
    require(a == b || (a >= 0 && b >= 0), "its condition has two limits, and which comes first is not known");
    return std::min(a, b);
  }
  const bool less = test->code == LESS || test->code == LESS_EQUAL;
  if (!less && test->code != GREATER && test->code != GREATER_EQUAL)
    decline("its condition is ", test->name(), ", not a comparison of a counter with a limit");
  const Tensor *low = test->input(less ? 0 : 1), *high = test->input(less ? 1 : 0);
  const int64_t inclusive = test->code == LESS_EQUAL || test->code == GREATER_EQUAL;
  const auto from = progression(*condition_.graph, low), to = progression(*condition_.graph, high);
  if (from && to) {
    const int64_t distance = to->first - from->first + inclusive, speed = from->stride - to->stride;
    if (distance <= 0) return 0;
    require(speed > 0 && distance <= kLargestCount, "its counter never reaches its limit");
    return (distance + speed - 1) / speed;
  }
  require(from && from->stride == 1 && from->first == inclusive && is_symbol(known_scalar(high)),
          "its number of steps depends on the data: it is neither a constant nor the length of an input");
  return known_scalar(high);
}

std::optional<ScannedRead> Loop::scanned_read(const Tensor* tensor) const {
  const Op* read = tensor->producer();
  if (!read || read->inputs().size() < 2 || !read->input(0) || !read->input(1)) return std::nullopt;
  const size_t operand = position(body(), skip_copies(read->input(0)));
  if (operand == roles_.size() || roles_[operand].kind != Kind::kInvariant) return std::nullopt;
  Tensor* sequence = op_.input(operand);
  size_t axis = 0, element = 0;
  if (read->is_custom(kListGetItem)) {
    const Op* source = sequence->producer();
    if (!source || !source->is_checked || !source->is_custom(kListFromTensor)) return std::nullopt;
    sequence = source->input(0);
  } else if (read->code == OpCode::GATHER && read->is_checked) {
    if (read->int_option("batch_dims") || element_count(read->input(1)->shape) != 1) return std::nullopt;
    axis = normalize_axis(read->int_option("axis"), sequence->rank());
  } else if ((read->code == OpCode::SLICE || read->code == OpCode::STRIDED_SLICE) && read->is_checked) {
    const auto found = indexed_axis(*read);
    if (!found) return std::nullopt;
    axis = element = *found;
  } else {
    return std::nullopt;
  }
  const auto index = progression(body(), read->input(1), element);
  if (!index || axis >= sequence->rank()) return std::nullopt;
  return ScannedRead{operand, sequence, axis, *index};
}

}  // namespace circleopt
