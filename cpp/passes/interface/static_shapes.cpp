// Gives the model's inputs their sizes, and carries those through it.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/effects.h"
#include "analysis/index_math.h"
#include "analysis/shapes.h"
#include "ir/verify.h"
#include "ops/core/operands.h"
#include "ops/tensor/slicing.h"
#include "passes/priority.h"
#include "passes/simplify/folding.h"
#include "support/names.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr char kInputShape[] = "input_shape", kSingleBatch[] = "dynamic_batch_to_single_batch";

struct Request {
  Tensor* input;
  Shape shape;
};

// Subgraphs see the shapes of their arguments but not the values, so sizes that are passed in are copied into them.
bool pass_sizes_to_callees(Model& model, Context& context, std::string_view pass) {
  constexpr size_t kMaxBytes = 512;
  const std::vector<Graph*> entries = model.entry_graphs();
  std::unordered_map<const Graph*, int> calls;
  std::vector<Op*> callers;
  for (const Graph* entry : entries) ++calls[entry];
  for (const Graph* graph : reachable_graphs(entries)) {
    for (Op* op = graph->first(); op; op = op->next()) {
      for (const Graph* callee : op->callees) ++calls[callee];
      if (op->is_checked && (op->code == WHILE || op->code == IF)) callers.push_back(op);
    }
  }
  bool changed = false;
  for (const Op* op : callers) {
    const size_t first = op->code == IF;  // its condition is not passed on
    size_t redirected = 0;
    const auto redirect = [&](const Tensor* reader, const Tensor& size) {
      if (reader->uses().empty()) return;
      Builder builder(reader->graph(), nullptr, reader->name);
      Tensor* copy = constant_like(builder, size, size.shape, size.data);
      for (const Use& use : std::vector<Use>(reader->uses())) {
        use.op->set_input(use.index, copy);
        ++redirected;
      }
    };
    for (size_t i = first; i < op->inputs().size() && context.fuel != 0; ++i) {
      const Tensor& size = *op->input(i);
      const bool is_index = size.type == TensorType::INT32 || size.type == TensorType::INT64;
      if (!is_index || !size.is_constant() || size.data.size() > kMaxBytes) continue;
      if (op->code == WHILE && op->callees[1]->outputs()[i] != op->callees[1]->inputs()[i]) continue;
      if (op->code == WHILE) redirect(op->output(i), size);
      for (const Graph* callee : op->callees)
        if (calls[callee] == 1) redirect(callee->inputs()[i - first], size);
    }
    if (redirected) context.changed(pass, op, "its subgraphs now hold the sizes that it passes to them");
    changed |= redirected > 0;
  }
  return changed;
}

// Whether `op` would keep a size, or pick an index, that was chosen for the shape which its input had `before`.
bool is_built_for(const Op& op, const Shape& before) {
  const Shape& now = op.input(op.code == TRANSPOSE_CONV ? 2 : 0)->shape;
  const auto differs = [&](size_t axis) {
    return axis < before.size() && before[axis] >= 0 && before[axis] != now[axis];
  };
  if (const auto slicing = slicing_of(op)) {
    for (size_t axis = 0; axis < now.size(); ++axis)
      if (differs(axis) && !slicing->axes[axis].takes_all(now[axis])) return true;
  }
  if (op.code == GATHER) return op.input(1)->is_stored() && differs(normalize_axis(op.int_option("axis"), now.size()));
  if (op.code == RESIZE_BILINEAR || op.code == RESIZE_NEAREST_NEIGHBOR)
    return op.input(1)->is_stored() && (differs(1) || differs(2));
  return op.code == TRANSPOSE_CONV && op.input(0)->is_stored() && (differs(0) || differs(1) || differs(2));
}

// A converter that knew a size may have built it into constants and declared shapes. So the operators that the new size
// reaches must be ones whose rules we can check, and what the file says of their results no longer counts.
void follow_changed_sizes(Graph& graph, std::unordered_map<const Tensor*, Shape> before) {
  std::unordered_set<const Tensor*> computed_from_sizes;
  for (Op* op = graph.first(); op; op = op->next()) {
    bool is_reached = false, reads_sizes = false;
    for (const Tensor* input : op->inputs()) {
      is_reached |= before.contains(input);
      reads_sizes |= computed_from_sizes.contains(input);
    }
    if (!is_reached && !reads_sizes) continue;
    const auto refuse_if = [&](bool refused, std::string_view why) {
      if (refused)
        fail("a static dimension cannot be changed, since ", op->describe(), why, "; convert the model again");
    };
    refuse_if(!op->callees.empty(), " calls a subgraph that may be built for the old size");
    refuse_if(!find_op_def(*op) || !is_pure(*op), " may be built for the old size");
    std::vector<Shape> old_shapes;
    for (Tensor* output : op->outputs()) {
      old_shapes.push_back(output->shape);
      output->stored.signature.assign(output->rank(), -1);
      output->stored.shape.assign(output->rank(), 1);
    }
    const std::string fault = infer_op(*op);
    refuse_if(!fault.empty(), " would fail: " + fault);
    const auto data = before.find(op->input(op->code == TRANSPOSE_CONV ? 2 : 0));
    refuse_if(op->is_checked && data != before.end() && is_built_for(*op, data->second), " is built for the old size");
    for (size_t i = 0; i < old_shapes.size(); ++i) {
      if (op->output(i)->shape != old_shapes[i]) before.emplace(op->output(i), old_shapes[i]);
      if (reads_sizes || op->code == SHAPE) computed_from_sizes.insert(op->output(i));
    }
  }
}

// Older converters declare an unknown batch, and yet start a loop's sequence from a constant for a batch of 1.
std::string sequence_fault(const Op& loop) {
  const Graph& body = *loop.callees[1];
  for (size_t i = 0; i < loop.inputs().size(); ++i) {
    const Op* writer = body.outputs()[i]->producer();
    if (writer && writer->code == CAST && writer->is_checked) writer = writer->input(0)->producer();
    if (!writer || !writer->is_checked || writer->code != CONCATENATION) continue;
    const std::optional<RowUpdate> update = match_row_update(*writer);
    if (!update || update->sequence != body.inputs()[i]) continue;
    const Shape &sequence = loop.input(i)->shape, &row = update->row->shape;
    if (!sequence.empty() && !row.empty() && !shapes_fit(sub_shape(sequence, 1), sub_shape(row, 1)))
      return text("it writes rows of the shape ", row, " into a sequence of the shape ", sequence);
  }
  return "";
}

// The operators that break their rules and are sure to run, with the reasons. A branch of an IF may never run.
std::vector<std::pair<const Op*, std::string>> broken_ops(const Model& model) {
  std::vector<std::pair<const Op*, std::string>> broken;
  const std::vector<Graph*> entries = model.entry_graphs();
  std::unordered_set<const Graph*> runs(entries.begin(), entries.end());
  for (const Graph* graph : reachable_graphs(entries)) {
    if (!runs.contains(graph)) continue;
    for (Op* op = graph->first(); op; op = op->next()) {
      if (op->code != IF) runs.insert(op->callees.begin(), op->callees.end());
      std::string fault = !op->is_checked ? infer_op(*op) : op->code == WHILE ? sequence_fault(*op) : "";
      if (!fault.empty()) broken.emplace_back(op, std::move(fault));
    }
  }
  return broken;
}

void specialize(Model& model, Context& context, std::string_view pass, const std::vector<Request>& requests) {
  std::unordered_set<const Op*> were_broken;
  for (const auto& entry : broken_ops(model)) were_broken.insert(entry.first);
  std::unordered_map<const Tensor*, Shape> resized;
  bool changed = false;
  for (const auto& [input, shape] : requests) {
    if (context.fuel == 0 || (input->ranked && input->shape == shape)) continue;
    if (input->ranked && !shapes_fit(input->shape, shape)) {
      resized.emplace(input, input->shape);
      context.warn(
          pass, nullptr,
          text("input ", quote(input->name), " was converted with the shape ", input->shape,
               ": the same operators now run on ", shape, ", so check that no constant stands for the old size"));
    }
    context.changed(pass, nullptr, text("input ", quote(input->name), " now has the shape ", shape));
    input->shape = shape;
    input->ranked = input->graph().is_edited = changed = true;
    input->stored = input->shape_to_store();
  }
  if (!changed) return;
  if (!resized.empty())
    for (Graph* graph : model.entry_graphs()) follow_changed_sizes(*graph, resized);
  do {
    infer_shapes(model);
    fold_constants(model, context);
  } while (pass_sizes_to_callees(model, context, pass));
  for (const auto& [op, fault] : broken_ops(model))
    if (!were_broken.contains(op)) fail("the model cannot run with these input shapes: ", op->describe(), ": ", fault);
}

std::vector<Tensor*> inputs_named(const Model& model, const std::string& name) {
  std::vector<Tensor*> found;
  std::vector<std::string> names;
  const auto offer = [&](const std::string& its_name, Tensor* input) {
    if (!std::count(names.begin(), names.end(), its_name)) names.push_back(its_name);
    if (its_name == name && input->is_input() && !std::count(found.begin(), found.end(), input)) found.push_back(input);
  };
  for (const Signature& signature : model.signatures())
    for (const Signature::Port& port : signature.inputs) offer(port.name, port.tensor);
  if (!found.empty()) return found;
  for (const Graph* graph : model.entry_graphs())
    for (Tensor* input : graph->inputs()) offer(input->name, input);
  if (!found.empty()) return found;
  std::string list;
  for (const std::string& known : names) list += (list.empty() ? "" : ", ") + quote_in_full(known);
  fail("--input_shape: there is no input ", quote(name), "; the inputs are ", list.empty() ? "none" : list);
}

Shape requested_shape(const Tensor& input, const std::vector<int32_t>& dims) {
  Shape shape(dims.begin(), dims.end());
  const std::string subject = text("--input_shape: input ", quote(input.name), " has the shape ", input.shape);
  check(!input.ranked || input.rank() == shape.size(), subject, ", so it takes ", input.rank(), " dimensions, not ",
        shape.size());
  for (size_t i = 0; i < shape.size(); ++i) {
    check(shape[i] > 0 || shape[i] == -1, "--input_shape: a dimension is positive, or -1 to stay unknown, not ",
          shape[i]);
    if (shape[i] > 0 || !input.ranked) continue;
    check(input.shape[i] < 0, subject, ", and a static dimension cannot become unknown");
    shape[i] = input.shape[i];
  }
  element_count(shape);  // refuses an overflow
  return shape;
}

using NamedShapes = std::vector<std::pair<std::string, std::vector<int32_t>>>;

NamedShapes parse_shapes(std::string_view lines) {
  NamedShapes shapes;
  for (const std::string& item : split_list(lines, "\n")) {
    const size_t equals = item.rfind('=');
    check(equals != std::string::npos, "takes NAME=1,49,40, not ", quote(item));
    shapes.emplace_back(item.substr(0, equals), parse_integers(item.substr(equals + 1)));
  }
  check(!shapes.empty(), "needs a value, such as x=1,49,40");
  return shapes;
}

const Option<NamedShapes> kShapes(
    {kInputShape, "NAME=D,D,...", "",
     "An input, by its name in a signature or its tensor's, and its dimensions; -1 leaves one "
     "unknown. A static one changes only if no loop, state or slice is built for it.",
     /*repeats=*/true},
    parse_shapes);

void set_input_shapes(Model& model, Context& context) {
  std::vector<Request> requests;
  for (const auto& [name, sizes] : context.options[kShapes]) {
    const std::vector<Tensor*> inputs = inputs_named(model, name);
    for (Tensor* input : inputs) {
      check(shapes_fit(input->shape, inputs[0]->shape), "--input_shape: ", quote(name),
            " stands for inputs of different shapes; name one tensor, such as ", quote(input->name));
      check(std::none_of(requests.begin(), requests.end(), [&](const Request& r) { return r.input == input; }),
            "--input_shape is given twice for the input ", quote(input->name));
      requests.push_back({input, requested_shape(*input, sizes)});
    }
  }
  specialize(model, context, kInputShape, requests);
}

void set_single_batch(Model& model, Context& context) {
  std::vector<Request> requests;
  for (const Graph* graph : model.entry_graphs()) {
    for (Tensor* input : graph->inputs()) {
      Shape shape = input->shape;
      if (!shape.empty() && shape[0] < 0) {
        shape[0] = 1;
        requests.push_back({input, shape});
      }
      if (!is_static(shape))
        context.warn(
            kSingleBatch, nullptr,
            text("input ", quote(input->name), " still has unknown dimensions, ", shape, "; --input_shape sets them"));
    }
  }
  specialize(model, context, kSingleBatch, requests);
}

const RegisterPass kPasses[] = {
    RegisterPass({
        .name = kInputShape,
        .help = "Give an input its dimensions, carry them through the model, and fold the shape arithmetic away.",
        .effect = Pass::Effect::kChangesInterface,
        .stage = Pass::Stage::kPrepare,
        .priority = priority::kInputShape,
        .options = {&kShapes},
        .run = set_input_shapes,
    }),
    RegisterPass({
        .name = kSingleBatch,
        .help = "Set each input's unknown first dimension to 1, carry that through the model, and fold the shape "
                "arithmetic away.",
        .effect = Pass::Effect::kChangesInterface,
        .stage = Pass::Stage::kPrepare,
        .priority = priority::kSingleBatch,
        .run = set_single_batch,
    }),
};

}  // namespace
}  // namespace circleopt
