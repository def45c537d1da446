// Equal constants, and operators that compute the same thing twice.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/effects.h"
#include "ir/verify.h"
#include "passes/priority.h"
#include "rewrite/driver.h"
#include "support/limits.h"

namespace circleopt {
namespace {

constexpr char kConstants[] = "remove_duplicate_const", kOperators[] = "common_subexpression_elimination";

size_t mixed(size_t hash, size_t part) { return (hash ^ part) * 0x9e3779b97f4a7c15 + (hash >> 29); }

// Large data is only sampled, so that weights are read in full only if they are likely to be equal.
struct HashBytes {
  size_t operator()(const Bytes& data) const {
    constexpr size_t kWindow = 512;
    const std::hash<std::string_view> hash;
    if (data.size() <= 3 * kWindow) return hash(data.view());
    size_t sum = data.size();
    for (size_t start : {size_t{0}, data.size() / 2, data.size() - kWindow})
      sum = mixed(sum, hash(data.view().substr(start, kWindow)));
    return sum;
  }
};

size_t hash_value(const Tensor* tensor) {
  if (!tensor || !tensor->is_stored()) return tensor ? tensor->id() : 0;
  size_t hash = HashBytes()(tensor->data);
  for (int64_t dim : tensor->shape) hash = mixed(hash, dim);
  if (tensor->is_quantized() && !tensor->quantization->scale.empty())
    hash = mixed(hash, std::hash<float>()(tensor->quantization->scale[0]));
  return hash;
}

bool same_value(const Tensor* a, const Tensor* b) {
  if (a == b) return true;
  if (!a || !b || !a->is_stored() || !b->is_stored()) return false;
  return a->type == b->type && a->shape == b->shape && same_quantization(*a, *b) && a->compression == b->compression &&
         (a->sparsity && b->sparsity ? *a->sparsity == *b->sparsity : a->sparsity == b->sparsity) && a->data == b->data;
}

bool commutes(const Op& op) { return is_commutative(op.code) && op.inputs().size() == 2; }

size_t hash_op(const Op* op) {
  size_t hash = 0;
  for (const Tensor* input : op->inputs())
    hash = commutes(*op) ? hash + mixed(0, hash_value(input)) : mixed(hash, hash_value(input));
  for (const OptionValue& option : op->options.values()) {
    if (const auto* number = std::get_if<int64_t>(&option)) hash = mixed(hash, *number);
    if (const auto* number = std::get_if<float>(&option)) hash = mixed(hash, std::hash<float>()(*number));
  }
  return mixed(hash, static_cast<size_t>(op->code));
}

// Some operators take the type, the quantization or the shape of a result from the result itself.
bool declared_alike(const Tensor* a, const Tensor* b) {
  return a->type == b->type && shapes_fit(a->shape, b->shape) && same_quantization(*a, *b);
}

bool same_op(const Op* a, const Op* b) {
  const auto all = [](const std::vector<Tensor*>& p, const std::vector<Tensor*>& q, auto same) {
    return std::equal(p.begin(), p.end(), q.begin(), q.end(), same);
  };
  return a->code == b->code && a->options == b->options && a->custom_code == b->custom_code &&
         a->custom_options == b->custom_options && a->callees == b->callees &&
         all(a->outputs(), b->outputs(), declared_alike) &&
         (all(a->inputs(), b->inputs(), same_value) ||
          (commutes(*b) && all(a->inputs(), {b->input(1), b->input(0)}, same_value)));
}

// The first of each set of equal things.
template <class T>
class Firsts {
 public:
  Firsts(size_t (*hash)(const T*), bool (*same)(const T*, const T*)) : seen_(0, hash, same) {}
  T* of(T* item) { return *seen_.insert(item).first; }

 private:
  std::unordered_set<T*, size_t (*)(const T*), bool (*)(const T*, const T*)> seen_;
};

// An output keeps its name, so one that the twin cannot take over is carried by an identity.
void merge_into(Op& twin, Op& op) {
  std::vector<uint32_t> origins;
  std::set_union(twin.origins.begin(), twin.origins.end(), op.origins.begin(), op.origins.end(),
                 std::back_inserter(origins));
  twin.origins = std::move(origins);
  for (size_t i = 0; i < op.outputs().size(); ++i) {
    Tensor *old = op.output(i), *value = twin.output(i);
    for (const Use& use : std::vector<Use>(old->uses())) use.op->set_input(use.index, value);
    if (!old->is_output()) continue;
    Builder builder(op.graph(), &op, old->name);
    op.graph().replace(old, Graph::can_become_output(value) ? value : builder.identity(value));
    for (Op* made : builder.made_ops()) made->origins = op.origins;
  }
  op.graph().erase(&op);
}

void merge_operators(Model& model, Context& context) {
  const auto is_variable = [](const Tensor* tensor) { return tensor->is_variable; };
  for (Graph* graph : reachable_graphs(model.entry_graphs())) {
    Firsts<Op> firsts(hash_op, same_op);
    for (Op* op : graph->ops()) {
      if (op->id() % 1024 == 0) poll_interrupt();
      if (!op->is_checked || op->outputs().empty() || !op->intermediates.empty() || context.fuel == 0) continue;
      if (!is_pure(*op) || std::any_of(op->outputs().begin(), op->outputs().end(), is_variable)) continue;
      Op& twin = *firsts.of(op);
      if (&twin == op) continue;
      if (op->code == OpCode::RESHAPE && op->output()->is_output() && twin.output()->is_output()) continue;  // no gain
      context.changed(kOperators, op, "it repeats " + twin.describe());
      merge_into(twin, *op);
    }
  }
}

// Constants of other shapes or other subgraphs cannot be one tensor, but they can share a buffer.
void merge_constants(Model& model, Context& context) {
  std::unordered_set<Bytes, HashBytes> buffers;
  for (Graph* graph : reachable_graphs(model.entry_graphs())) {
    const std::vector<Tensor*> tensors = graph->tensors();
    std::unordered_set<const Tensor*> scales;  // what blockwise quantization names must stay
    for (const Tensor* tensor : tensors)
      if (tensor->quantization) scales.insert({tensor->quantization->scales, tensor->quantization->zero_points});
    Firsts<Tensor> firsts(hash_value, same_value);
    for (Tensor* tensor : tensors) {
      if (!tensor->is_stored() || !tensor->is_used() || context.fuel == 0) continue;
      poll_interrupt();
      Tensor* first = firsts.of(tensor);
      if (first != tensor && !tensor->is_output() && !scales.contains(tensor)) {
        context.changed(kConstants, nullptr, text(quote(tensor->name), " repeats ", quote(first->name)));
        graph->replace(tensor, first);
        graph->erase_if_unused(tensor);
      } else if (const Bytes& data = *buffers.insert(tensor->data).first;
                 !data.empty() && data.data() != tensor->data.data()) {
        context.changed(kConstants, nullptr, text(quote(tensor->name), " now shares its buffer"));
        tensor->data = data;
      }
    }
  }
}

const RegisterPass kPasses[] = {
    RegisterPass({.name = kOperators,
                  .help = "Compute once what several operators compute from the same inputs.",
                  .in_o1 = true,
                  .run = merge_operators}),
    RegisterPass({.name = kConstants,
                  .help = "Store equal constants once, within a subgraph and across subgraphs.",
                  .stage = Pass::Stage::kFinish,
                  .priority = priority::kMergeConstants,
                  .run = merge_constants}),
};

}  // namespace
}  // namespace circleopt
