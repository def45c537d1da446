// Models from ONNX keep their channels first, and transpose around each convolution. Once the operators between those
// work with channels last too, the transposes cancel.
#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "ir/verify.h"
#include "passes/layout/relayout.h"
#include "passes/priority.h"
#include "rewrite/driver.h"

namespace circleopt::layout {
namespace {

using enum BuiltinOperator;

constexpr char kConvert[] = "convert_nchw_to_nhwc";
constexpr char kInputs[] = "nchw_to_nhwc_input_shape", kOutputs[] = "nchw_to_nhwc_output_shape";
const Order kToNhwc = {0, 2, 3, 1}, kToNchw = {0, 3, 1, 2};

bool is_image(const Tensor* tensor) { return tensor && tensor->rank() == 4 && !tensor->is_stored(); }

bool needs_nhwc(OpCode code) {
  return code == CONV_2D || code == DEPTHWISE_CONV_2D || code == TRANSPOSE_CONV || code == MAX_POOL_2D ||
         code == AVERAGE_POOL_2D || code == L2_POOL_2D || code == RESIZE_BILINEAR || code == RESIZE_NEAREST_NEIGHBOR ||
         code == SPACE_TO_DEPTH || code == DEPTH_TO_SPACE || code == SPACE_TO_BATCH_ND || code == BATCH_TO_SPACE_ND ||
         code == LOCAL_RESPONSE_NORMALIZATION || code == INSTANCE_NORM;
}

// The computed tensors of rank 4 that an operator reads as data or gives, which all have one layout.
std::vector<const Tensor*> images_of(const Op& op) {
  std::vector<const Tensor*> images;
  for (size_t i = 0; i < op.inputs().size(); ++i)
    if (is_image(op.input(i)) && (needs_nhwc(op.code) || is_data_operand(op, i))) images.push_back(op.input(i));
  std::copy_if(op.outputs().begin(), op.outputs().end(), std::back_inserter(images), is_image);
  return images;
}

// Tensors that operators join without changing the layout form a region. One that touches a convolution, or the NHWC
// side of a TRANSPOSE, has its channels last already; the user's word is that all others have them first.
void find_nchw_ops(const Graph& graph, std::unordered_set<const Op*>& found) {
  const size_t nhwc = graph.tensor_capacity();
  std::vector<size_t> parents(nhwc + 1);
  std::iota(parents.begin(), parents.end(), 0);
  const auto region = [&](size_t id) {
    while (parents[id] != id) id = parents[id] = parents[parents[id]];
    return id;
  };
  const auto join = [&](const Tensor* tensor, size_t id) { parents[region(tensor->id())] = region(id); };
  std::vector<std::pair<const Op*, size_t>> candidates;
  for (const Op* op = graph.first(); op; op = op->next()) {
    if (const std::optional<Order> order = order_of(op)) {
      if (order == kToNhwc) {
        join(op->output(), nhwc);
        found.insert(op);
      }
      if (order == kToNchw) join(op->input(0), nhwc);
    } else if (needs_nhwc(op->code) || takes_any_order(*op)) {
      const std::vector<const Tensor*> images = images_of(*op);
      for (const Tensor* image : images) join(image, needs_nhwc(op->code) ? nhwc : images[0]->id());
      const auto is_small = [](const Tensor* tensor) { return !tensor || tensor->rank() <= 4; };
      if (!images.empty() && std::all_of(op->inputs().begin(), op->inputs().end(), is_small))
        candidates.emplace_back(op, images[0]->id());
    }
  }
  for (const auto& [op, id] : candidates)
    if (region(id) != region(nhwc)) found.insert(op);
}

// Visits each operator once, in order, so that a tensor's NHWC twin is computed before those that find it here.
class Converter {
 public:
  explicit Converter(const Model& model) {
    for (const Graph* graph : reachable_graphs(model.entry_graphs())) find_nchw_ops(*graph, pending_);
  }

  Outcome rewrite(const Op& op, Rewriter& rewriter) {
    if (!pending_.erase(&op)) return skip();
    if (op.code == TRANSPOSE) {
      if (Tensor* twin = find_twin(op.input(0))) {
        check_stands_for(*twin, *op.output());
        return twin;
      }
      if (!op.input(0)->is_variable && same_quantization(*op.input(0), *op.output())) twins_[op.input(0)] = op.output();
      return skip();
    }
    Reordered moved = in_order(rewriter, op, kToNhwc, [&](Tensor* x) { return to_nhwc(x, rewriter); });
    for (Tensor*& result : moved.results) result = transposed(rewriter, result, moved.back);
    return moved.results;
  }

 private:
  Tensor* find_twin(const Tensor* x) const {
    if (order_of(x->producer()) == kToNchw) {
      check_stands_for(*x->producer()->input(0), *x);
      return x->producer()->input(0);
    }
    const auto found = twins_.find(x);
    return found == twins_.end() || found->second->is_erased() ? nullptr : found->second;
  }

  Tensor* to_nhwc(Tensor* x, Rewriter& rewriter) {
    if (Tensor* twin = find_twin(x)) return twin;
    check_free_of_axes(*x);
    Shape shape = x->shape;
    shape.insert(shape.begin(), 4 - shape.size(), 1);
    Tensor* twin = transposed(rewriter, rewriter.reshape(x, shape), kToNhwc);
    if (!x->is_variable) twins_[x] = twin;
    return twin;
  }

  std::unordered_set<const Op*> pending_;
  std::unordered_map<const Tensor*, Tensor*> twins_;
};

void convert(Model& model, Context& context) {
  Converter converter(model);
  const Rule rule = {pattern::op_among({}).with_activation().with_quantized(),
                     [&](const Match& m, Rewriter& rewriter) { return converter.rewrite(m.root(), rewriter); }};
  const Pass once = {.name = kConvert, .rules = [&] { return std::vector{rule}; }};
  apply_rules(model, {&once}, context);
}

// Calls `change` for each tensor of rank 4 on one side of the model's interface.
void for_each_port(Model& model, Context& context, std::string_view pass, void (*change)(Tensor*)) {
  const bool inputs = pass == kInputs;
  std::unordered_set<const Graph*> called;
  for (const Graph* graph : reachable_graphs(model.entry_graphs()))
    for (const Op* op = graph->first(); op; op = op->next()) called.insert(op->callees.begin(), op->callees.end());
  std::unordered_set<const Tensor*> seen;
  for (const Graph* graph : model.entry_graphs()) {
    for (Tensor* port : std::vector<Tensor*>(inputs ? graph->inputs() : graph->outputs())) {
      if (port->rank() != 4 || !seen.insert(port).second || context.fuel == 0) continue;
      check(!called.contains(graph), "--", pass, ": an operator calls the subgraph ", quote(graph->name),
            ", so its interface cannot change");
      check(!port->is_variable, "--", pass, ": ", quote(port->name), " is a variable, so its shape cannot change");
      context.changed(pass, nullptr, text(quote(port->name), " now has the shape ", permuted(port->shape, kToNhwc)));
      change(port);
    }
  }
  if (seen.empty())
    context.declined(pass, nullptr, text("the model has no ", inputs ? "input" : "output", " of rank 4"));
}

// The tensor stays the input, so signatures need no change, and its users read a TRANSPOSE of it.
void change_input(Tensor* input) {
  Graph& graph = input->graph();
  const std::string name = input->name;
  const std::vector<int32_t> placeholders = input->shape_to_store().shape;
  input->shape = permuted(input->shape, kToNhwc);
  input->stored.shape = {placeholders[0], placeholders[2], placeholders[3], placeholders[1]};
  input->stored.signature.clear();
  input->stored = input->shape_to_store();
  graph.is_edited = true;
  Builder builder(graph, graph.first(), name);
  if (input->is_used()) graph.replace(input, transposed(builder, input, kToNchw));
}

void change_output(Tensor* output) {
  Graph& graph = output->graph();
  const std::vector<Use> uses = output->uses();
  Builder builder(graph, nullptr, output->name);
  graph.replace(output, transposed(builder, output, kToNhwc));
  for (const Use& use : uses) use.op->set_input(use.index, output);
  if (!output->is_input()) output->name = graph.model().new_name(output->name);
}

const RegisterPass kPasses[] = {
    RegisterPass({.name = kConvert,
                  .help = "Make the elementwise operators, pads, reductions, slices, splits and concatenations of an "
                          "NCHW model work in NHWC, so that the TRANSPOSEs around its convolutions cancel.",
                  .stage = Pass::Stage::kPrepare,
                  .priority = priority::kNhwcConversion,
                  .run = convert}),
    RegisterPass({.name = kInputs,
                  .help = "Make the model take each input of rank 4 in NHWC instead of NCHW.",
                  .effect = Pass::Effect::kChangesInterface,
                  .stage = Pass::Stage::kPrepare,
                  .priority = priority::kNhwcInputs,
                  .run = [](Model& model, Context& context) { for_each_port(model, context, kInputs, change_input); }}),
    RegisterPass(
        {.name = kOutputs,
         .help = "Make the model give each output of rank 4 in NHWC instead of NCHW.",
         .effect = Pass::Effect::kChangesInterface,
         .stage = Pass::Stage::kPrepare,
         .priority = priority::kNhwcOutputs,
         .run = [](Model& model, Context& context) { for_each_port(model, context, kOutputs, change_output); }}),
};

}  // namespace
}  // namespace circleopt::layout
