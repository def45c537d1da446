// Stores the same weights in another form: broadcast, shuffled or sparse.
#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "ir/verify.h"
#include "ops/core/strided.h"
#include "ops/tensor/sparse.h"
#include "passes/layout/layout.h"
#include "passes/priority.h"
#include "passes/simplify/folding.h"
#include "support/limits.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;
using namespace pattern;
using WeightsFormat = FullyConnectedOptionsWeightsFormat;

constexpr char kSparsify[] = "sparsify_tensor";

Bytes gathered(const Tensor& constant, const View& view) {
  const int64_t width = bit_width(constant.type) / 8, bytes = element_count(view.shape) * width;
  check(bytes <= limits().tensor_bytes, "the constant would take ", bytes, " bytes, and the limit `tensor_bytes` is ",
        limits().tensor_bytes);
  std::vector<uint8_t> data(bytes);
  copy_walk({view, View(view.shape)}, width, constant.data.data(), data.data());
  return Bytes::adopt(std::move(data));
}

Outcome expand_constants(const Match& m, Rewriter& rewriter) {
  const Shape& shape = m.root().output()->shape;
  std::vector<Tensor*> inputs = m.root().inputs();
  for (Tensor*& input : inputs) {
    if (!input || !input->is_constant() || input->shape == shape || bit_width(input->type) < 8) continue;
    if (!is_static(shape)) return decline("the result has unknown dimensions, ", shape);
    layout::check_free_of_axes(*input);
    input = constant_like(rewriter, *input, shape, gathered(*input, View(input->shape).broadcast_to(shape)));
  }
  return inputs == m.root().inputs() ? skip() : rewriter.copy(m.root(), inputs)->output();
}

std::vector<Rule> shuffle_rules() {
  constexpr int64_t kRows = 16;
  const auto made = std::make_shared<std::unordered_map<const Tensor*, Tensor*>>();  // shared weights stay shared
  const auto rewrite = [made](const Match& m, Rewriter& rewriter) -> Outcome {
    const Op& layer = m.root();
    const Tensor& weights = *m["weights"];
    if (layer.int_option("weights_format") != static_cast<int64_t>(WeightsFormat::DEFAULT)) return skip();
    const Target& target = rewriter.context.target();
    require(target.can.shuffled_weights, "the target ", target.name, " cannot read shuffled weights");
    if (weights.shape[0] % kRows != 0)
      return decline("the weights have ", weights.shape[0], " rows, not a multiple of 16");
    Tensor*& shuffled = (*made)[&weights];
    if (!shuffled || shuffled->is_erased()) {
      const View blocks = View({weights.shape[0] / kRows, kRows, weights.shape[1]}).permute({0, 2, 1});
      shuffled = constant_like(rewriter, weights, weights.shape, gathered(weights, blocks));
      if (weights.has_one_use()) shuffled->name = weights.name;
    }
    std::vector<Tensor*> inputs = layer.inputs();
    inputs[1] = shuffled;
    return rewriter.copy(layer, inputs, {{"weights_format", WeightsFormat::SHUFFLED16x1FLOAT32}})->outputs();
  };
  return {{op(FULLY_CONNECTED, {any(), float_constant("weights")}).with_activation(), rewrite}};
}

std::vector<DimensionType> parse_formats(std::string_view list) {
  std::vector<DimensionType> formats;
  for (const std::string& format : split_list(list)) {
    check(format == "d" || format == "s", "takes d and s between commas, not ", quote(format));
    formats.push_back(format == "d" ? DimensionType::DENSE : DimensionType::SPARSE_CSR);
  }
  return formats;
}

using Integers = Option<std::vector<int32_t>>;
const Option<std::string> kTensorName({kSparsify, "NAME", "", "The constant to store sparse."}, parse_text);
const Integers kTraversalOrder({"sparsify_traversal_order", "A,A,...", "0,1,2,3",
                                "The order of its axes, then of its block axes; by default, all in order."},
                               parse_integers);
const Option<std::vector<DimensionType>> kFormats(
    {"sparsify_format", "F,F,...", "d,s",
     "For each axis, d for dense or s for sparse; by default, only the last is sparse."},
    parse_formats);
const Integers kBlockSizes({"sparsify_block_size", "N,N,...", "", "The size of a block along each block axis."},
                           parse_integers);
const Integers kBlockMap({"sparsify_block_map", "A,A,...", "0,1", "The axis that each block axis divides."},
                         parse_integers);

// The defaults describe a matrix in blocks. What the user leaves out is made to fit the tensor instead.
TensorInfo sparse_as_asked(const Tensor& dense, const OptionValues& options) {
  const std::vector<int32_t>& block_sizes = options[kBlockSizes];
  std::vector<int32_t> block_map = options[kBlockMap];
  std::vector<int32_t> order = options[kTraversalOrder];
  if (block_sizes.empty()) block_map.clear();
  if (!options.is_given(kTraversalOrder)) {
    order.resize(dense.rank() + block_map.size());
    std::iota(order.begin(), order.end(), 0);
  }
  std::vector<DimensionType> formats = options[kFormats];
  if (!options.is_given(kFormats)) {
    formats.assign(dense.rank(), DimensionType::DENSE);
    if (!formats.empty()) formats.back() = DimensionType::SPARSE_CSR;
  }
  check(formats.size() <= order.size(), "--sparsify_format has ", formats.size(), " entries for ", order.size(),
        " axes");
  return sparsify(dense, order, formats, block_sizes, block_map);
}

// LiteRT's FULLY_CONNECTED reads float rows that are compressed plainly or in blocks of 4. Other operators would take
// the stored elements for dense ones.
bool reads_sparse(const Use& use, const Tensor& weights, const Context& context) {
  if (use.op->code == DENSIFY) return true;
  if (use.op->code != FULLY_CONNECTED || use.index != 1 || use.op->int_option("weights_format") != 0) return false;
  if (context.requested_target && context.target().can.any_sparse_layout) return true;
  const Sparsity& sparsity = *weights.sparsity;
  const std::vector<Sparsity::Dimension>& levels = sparsity.dimensions;
  return weights.type == TensorType::FLOAT32 && weights.rank() == 2 &&
         layout::is_identity({sparsity.traversal_order.begin(), sparsity.traversal_order.end()}) &&
         levels[0].format == DimensionType::DENSE && levels[1].format == DimensionType::SPARSE_CSR &&
         (sparsity.block_map.empty() || (sparsity.block_map == std::vector{1} && levels[2].dense_size == 4));
}

void store_sparse(Tensor& dense, Context& context) {
  check(dense.is_constant() && !dense.is_output(), "it is sparse or compressed already, or is an output");
  const Target& target = context.target();
  check(target.has_kernel(DENSIFY), "the target ", target.name, " cannot read sparse tensors");
  const bool has_kernel =
      dense.type == TensorType::FLOAT32 || dense.type == TensorType::FLOAT16 || dense.type == TensorType::INT8;
  check(has_kernel || target.can.any_sparse_layout, "LiteRT cannot read a sparse ", dense.type, " tensor");
  Graph& graph = dense.graph();
  Builder builder(graph, graph.first(), dense.name);
  Tensor *sparse = builder.tensor(sparse_as_asked(dense, context.options)), *expanded = nullptr;
  for (const Use& use : std::vector<Use>(dense.uses())) {
    const bool directly = reads_sparse(use, *sparse, context);
    if (!directly && !expanded) expanded = builder.op_like(dense, DENSIFY, {sparse});
    if (directly) use.op->version = 0;
    use.op->set_input(use.index, directly ? sparse : expanded);
  }
  context.changed(kSparsify, nullptr,
                  text(quote(dense.name), " now stores ", sparse->data.size(), " of its ", dense.data.size(), " bytes",
                       expanded ? ", and a DENSIFY expands it" : ""));
  graph.erase_if_unused(&dense);
}

void sparsify_tensor(Model& model, Context& context) {
  const std::string name = context.options[kTensorName];
  std::vector<std::string> names;
  std::vector<Tensor*> found;
  for (const Graph* graph : reachable_graphs(model.entry_graphs())) {
    for (Tensor* tensor : graph->tensors()) {
      if (!tensor->is_stored()) continue;
      names.push_back(tensor->name);
      if (tensor->name == name) found.push_back(tensor);
    }
  }
  if (found.empty())
    fail("--sparsify_tensor: the optimized model has no constant ", quote(name), suggestion(name, names));
  try {
    for (Tensor* tensor : found) store_sparse(*tensor, context);
  } catch (const Error& error) {
    fail("--sparsify_tensor ", quote(name), ": ", error.what());
  }
}

const RegisterPass kPasses[] = {
    RegisterPass({
        .name = "expand_broadcast_const",
        .help = "Store the constant of an ADD, SUB, MUL or DIV at the size of the result, for backends that cannot "
                "broadcast.",
        .stage = Pass::Stage::kFinish,  // the fusions need the small form
        .rules =
            [] {
              return std::vector<Rule>{
                  {op_among({ADD, SUB, MUL, DIV}).with_activation().with_quantized(), expand_constants}};
            },
    }),
    RegisterPass({
        .name = "shuffle_weight_to_16x1float32",
        .help = "Store the float weights of FULLY_CONNECTED in blocks of 16 rows, a format that only Circle has.",
        .stage = Pass::Stage::kFinish,
        .rules = shuffle_rules,
    }),
    RegisterPass({
        .name = kSparsify,
        .help = "Store a constant sparse, with a DENSIFY for the operators that cannot read it so.",
        .stage = Pass::Stage::kFinish,
        .options = {&kTensorName, &kTraversalOrder, &kFormats, &kBlockSizes, &kBlockMap},
        .run = sparsify_tensor,
    }),
    RegisterPass({
        .name = "fuse_bcq",
        .help = "Not supported, and refused: ONE's fusion of binary-coded quantized weights.",
        .stage = Pass::Stage::kPrepare,
        .priority = priority::kRefusal,
        .run = [](Model&, Context&) { fail("--fuse_bcq is not supported: binary-coded weights cannot be fused yet"); },
    }),
};

}  // namespace
}  // namespace circleopt
