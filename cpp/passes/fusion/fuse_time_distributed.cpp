// Keras 3 converts TimeDistributed(layer) to one copy of the layer for each frame:
//
//   x [T, B, F] -+- frame 0 - FULLY_CONNECTED - TANH -+- PACK - y
//                +- ...                               |
//                +- frame T-1 - FULLY_CONNECTED - TANH+
//
// becomes one copy that takes all frames as its batch:
//
//   x - RESHAPE [T * B, F] - FULLY_CONNECTED - TANH - RESHAPE - y
#include <algorithm>
#include <numeric>

#include "ir/constants.h"
#include "ops/core/op.h"
#include "ops/tensor/slicing.h"
#include "passes/shared_passes.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;

constexpr int kMaxDepth = 200;

using Copies = std::vector<Tensor*>;  // one tensor of the layer, in each frame's copy

// Index `index` along `axis` of `source`, with all of the other axes.
struct Frame {
  Tensor* source;
  size_t axis;
  int64_t index;
};

std::optional<Frame> frame_of(const Tensor& tensor, int64_t count) {
  const Op* op = tensor.producer();
  if (!op || !op->is_checked || !op->input(0) || !op->input(0)->has_static_shape()) return std::nullopt;
  Tensor* source = op->input(0);
  if (op->code == UNPACK && std::ssize(op->outputs()) == count) {
    const auto place = std::find(op->outputs().begin(), op->outputs().end(), &tensor);
    return Frame{source, normalize_axis(op->int_option("axis"), source->rank()), place - op->outputs().begin()};
  }
  const std::optional<Slicing> slicing = slicing_of(*op);
  std::optional<Frame> frame;
  for (size_t axis = 0; slicing && axis < source->rank(); ++axis) {
    const AxisSlice& along = slicing->axes[axis];
    if (along.takes_all(source->shape[axis])) continue;
    if (frame || along.size != 1 || source->shape[axis] != count) return std::nullopt;
    frame = Frame{source, axis, along.begin};
  }
  return frame;
}

bool is_same_constant(const Tensor* a, const Tensor* b) {
  if (a == b) return true;
  return b && b->is_constant() && !a->sparsity && !b->sparsity && a->type == b->type && a->shape == b->shape &&
         same_quantization(*a, *b) && a->data == b->data;
}

bool is_parameter(const Tensor* operand) { return !operand || operand->is_constant(); }

// Whether the operator, given several of its inputs joined along axis 0, gives their results joined likewise.
bool works_on_a_batch(const Op& op) {
  const Tensor& result = *op.output();
  if (find_op_def(op)->is(kElementwise)) {
    return std::all_of(op.inputs().begin(), op.inputs().end(), [&](const Tensor* operand) {
      if (is_parameter(operand)) return !operand || operand->rank() < result.rank() || operand->shape[0] == 1;
      return operand->rank() == result.rank() && operand->shape[0] == result.shape[0];
    });
  }
  if (!std::all_of(op.inputs().begin() + 1, op.inputs().end(), is_parameter)) return false;
  switch (op.code) {
    case CONV_2D:
    case DEPTHWISE_CONV_2D:
    case AVERAGE_POOL_2D:
    case MAX_POOL_2D:
      return true;
    case FULLY_CONNECTED:
    case SOFTMAX:
    case LOG_SOFTMAX:
    case L2_NORMALIZATION:
      return result.rank() > 1;
    case MEAN:
    case SUM:
    case REDUCE_MAX: {
      const std::vector<int64_t> axes = *constant_ints(op.input(1));
      const auto is_batch = [&](int64_t axis) { return normalize_axis(axis, op.input(0)->rank()) == 0; };
      return std::none_of(axes.begin(), axes.end(), is_batch);
    }
    default:
      return false;
  }
}

// The order that moves axis `from` to `to`, and keeps the others in their order.
std::vector<int64_t> moving(size_t from, size_t to, size_t rank) {
  std::vector<int64_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return order;
}

// Walks back through all copies in step, and builds the one layer that computes them joined along axis 0.
class Batcher {
 public:
  explicit Batcher(Builder& builder) : builder_(builder) {}

  Tensor* batched(const Copies& copies, int depth = 0) {
    require(depth < kMaxDepth, "the layer is over ", kMaxDepth, " operators deep");
    if (const auto found = built_.find(copies); found != built_.end()) return found->second;
    const Tensor& first = *copies[0];
    require(first.has_static_shape() && first.rank() > 0, quote(first.name), " has no static batch dimension");
    for (const Tensor* copy : copies)
      require(copy && copy->shape == first.shape && copy->type == first.type && same_quantization(*copy, first),
              "the frames differ at ", quote(first.name));
    Shape shape = first.shape;
    shape[0] *= std::ssize(copies);
    Tensor* frames = all_frames(copies);
    Tensor* joined = frames ? frames : batched_operator(copies, depth);
    return built_[copies] = builder_.reshape(joined, shape);
  }

 private:
  // If copy i is frame i of one tensor, that tensor with its frames along axis 0.
  Tensor* all_frames(const Copies& copies) {
    const int64_t count = std::ssize(copies);
    const std::optional<Frame> first = frame_of(*copies[0], count);
    if (!first) return nullptr;
    for (int64_t index = 0; index < count; ++index) {
      const std::optional<Frame> frame = frame_of(*copies[index], count);
      require(frame && frame->source == first->source && frame->axis == first->axis && frame->index == index,
              "it does not take the frames of ", quote(first->source->name), " in order");
    }
    return builder_.transpose(first->source, moving(first->axis, 0, first->source->rank()));
  }

  Tensor* batched_operator(const Copies& copies, int depth) {
    const Op* op = copies[0]->producer();
    require(op && op->is_checked && op->outputs().size() == 1 &&
                !std::all_of(op->inputs().begin(), op->inputs().end(), is_parameter),
            quote(copies[0]->name), " is not computed from a frame");
    const bool is_reshape = op->code == RESHAPE || op->code == SQUEEZE || op->code == EXPAND_DIMS;
    require(is_reshape || works_on_a_batch(*op), op->describe(), " is not known to work on a batch of frames");
    for (const Tensor* copy : copies) {
      const Op* other = copy->producer();
      require(other && other->code == op->code && other->options == op->options &&
                  other->custom_code == op->custom_code && other->inputs().size() == op->inputs().size(),
              "the frames differ at ", op->describe());
    }
    std::vector<Tensor*> inputs = op->inputs();
    for (size_t position = 0; position < inputs.size(); ++position) {
      Copies operands;
      for (const Tensor* copy : copies) operands.push_back(copy->producer()->input(position));
      if (is_reshape) return batched(operands, depth + 1);
      if (!is_parameter(operands[0])) {
        inputs[position] = batched(operands, depth + 1);
        continue;
      }
      for (const Tensor* operand : operands)
        require(operands[0] ? is_same_constant(operands[0], operand) : !operand, "the frames have other weights at ",
                op->describe());
    }
    return builder_.copy(*op, inputs)->output();
  }

  Builder& builder_;
  std::map<Copies, Tensor*> built_;
};

Outcome fuse(const Match& match, Rewriter& rewriter) {
  const Op& pack = match.root();
  const Copies& copies = pack.inputs();
  if (copies.size() < 2 || copies[0]->rank() == 0) return skip();
  Shape stacked = copies[0]->shape;
  stacked.insert(stacked.begin(), std::ssize(copies));
  Tensor* frames = rewriter.reshape(Batcher(rewriter).batched(copies), stacked);
  const size_t axis = normalize_axis(pack.int_option("axis"), stacked.size());
  return Outcome(rewriter.transpose(frames, moving(0, axis, stacked.size())))
      .saying(text("one layer for all ", copies.size(), " frames"));
}

}  // namespace

const RegisterPass kFuseTimeDistributed({
    .name = "fuse_time_distributed",
    .help = "Replace the copies of a layer, one for each frame, by one layer that takes the frames as its batch.",
    .rules = [] { return std::vector<Rule>{{pattern::op(PACK).with_quantized(), fuse}}; },
});

}  // namespace circleopt
