// Matrix products: FULLY_CONNECTED, BATCH_MATMUL, and TensorFlow's MatMul and BatchMatMulV2.
#include <cstring>
#include <utility>

#include "ops/nn/layer.h"
#include "schema/flex_map.h"
#include "support/limits.h"

namespace circleopt {
namespace {

using Format = FullyConnectedOptionsWeightsFormat;

Format weights_format(const Call& call) { return static_cast<Format>(call.op.int_option("weights_format")); }

// How many rows of `depth` elements a tensor makes. A sole unknown dimension that counts them keeps its symbol.
int64_t row_count(const Shape& shape, int64_t depth) {
  if (depth < 0) return kUnknown;
  if (const int64_t count = element_count(shape); count >= 0) {
    check(count % depth == 0, "an input of shape ", shape, " does not divide into rows of ", depth,
          ", as the weights need");
    return count / depth;
  }
  Shape others = shape;
  const auto unknown = std::min_element(others.begin(), others.end());
  const int64_t symbol = std::exchange(*unknown, 1);
  return element_count(others) == depth ? symbol : kUnknown;
}

void fully_connected_shape(Call& call) {
  const Value &input = call.in(0), &weights = call.in(1);
  check_rank(weights, 2, "weights");
  const int64_t units = weights.shape[0], depth = weights.shape[1];
  check(depth != 0, "the weights of shape ", weights.shape, " are empty");
  if (call.has(2)) check_size(call.in(2), units, "bias");
  const Format format = weights_format(call);
  if (format != Format::DEFAULT && is_static(weights.shape)) {
    check(format == Format::SHUFFLED16x1FLOAT32 ? units % 16 == 0 : units % 4 == 0 && depth % 16 == 0,
          "shuffled weights of shape ", weights.shape, " do not divide into their blocks");
  }
  Shape shape = input.shape;
  if (call.op.int_option("keep_num_dims")) {
    check(!shape.empty() && dims_fit(shape.back(), depth), "an input of shape ", shape,
          " does not fit weights of shape ", weights.shape);
    shape.back() = units;
  } else {
    shape = {row_count(shape, depth), units};
  }
  call.set(0, std::move(shape), result_type(call, input));
  if (format == Format::SHUFFLED4x16INT8 && call.outputs.size() > 1) call.set(1, input.shape);  // LiteRT's workspace
}

struct FullyConnected {
  explicit FullyConnected(const Call& call) {
    const Value& weights = call.in(1);
    spec.layout = {.outputs = weights.shape[0], .depth = weights.shape[1], .format = weights_format(call)};
    spec.activation = call.op.activation();
    spec.rounds_once = true;
    spec.rounding = rounding_by_option(call, call.in(0), weights);
    spec.rounded_together = spec.layout.depth;
    rows = call.in(0).count() / spec.layout.depth;
  }

  template <class Layer>
  void accumulate(const Call& call, Layer& layer, typename Layer::Sum* sums) const {
    layer.prepare_weights(call);
    layer.multiply(0, layer.rounded(call, layer.input(call)), rows, spec.layout.depth, sums, spec.layout.outputs);
    if (call.outputs.size() > 1) std::memset(call.out(1).data, 0, call.out(1).byte_size());
  }

  LayerSpec spec;
  int64_t rows;
};

// The two operands of a batched product, as [batch..., rows, depth] and [batch..., depth, columns].
struct Factors {
  explicit Factors(const Call& call) : left_batch(call.in(0).shape), right_batch(call.in(1).shape) {
    if (call.op.code == OpCode::CUSTOM) {
      const std::optional<FlexMap> options = FlexMap::decode(call.op.custom_options);
      check(options.has_value(), "its options are not a FlexBuffer map");
      const bool plain = call.op.is_custom("MatMul");
      left_transposed = options->integer(plain ? "transpose_a" : "adj_x");
      right_transposed = options->integer(plain ? "transpose_b" : "adj_y");
    } else {
      left_transposed = call.op.int_option("adjoint_lhs");
      right_transposed = call.op.int_option("adjoint_rhs");
    }
    const Shape &left = call.in(0).shape, &right = call.in(1).shape;
    check(left.size() >= 2 && right.size() >= 2, "its operands must have rank 2 or more, not the shapes ", left,
          " and ", right);
    rows = left.end()[left_transposed ? -1 : -2];
    depth = left.end()[left_transposed ? -2 : -1];
    columns = right.end()[right_transposed ? -2 : -1];
    check(dims_fit(depth, right.end()[right_transposed ? -1 : -2]), "the shapes ", left, " and ", right,
          " do not multiply");
    left_batch.resize(left.size() - 2);
    right_batch.resize(right.size() - 2);
    batch = broadcast(left_batch, right_batch);
  }

  Shape left_batch, right_batch, batch;
  bool left_transposed, right_transposed;
  int64_t rows, depth, columns;
};

void batch_matmul_shape(Call& call) {
  check(call.inputs.size() == 2, "it takes 2 operands, not ", call.inputs.size());
  const Factors factors(call);
  Shape shape = factors.batch;
  shape.insert(shape.end(), {factors.rows, factors.columns});
  call.set(0, std::move(shape), result_type(call, call.in(0)));
}

struct BatchMatMul : Factors {
  explicit BatchMatMul(const Call& call) : Factors(call) {
    spec.layout = {columns, depth, element_count(right_batch), !right_transposed};
    spec.channel_axis = right_batch.size() + !right_transposed;
    spec.rounding = rounding_by_option(call, call.in(0), call.in(1));
    spec.rounded_together = depth;
  }

  template <class Layer>
  void accumulate(const Call& call, Layer& layer, typename Layer::Sum* sums) const {
    const auto* left = layer.input(call);
    if (left_transposed) {
      const int64_t count = call.in(0).count();
      auto* upright = call.scratch<typename Layer::Element>(count + simd::kIntegerSlack);
      for (int64_t first = 0; first < count; first += rows * depth)
        for (int64_t row = 0; row < rows; ++row)
          for (int64_t k = 0; k < depth; ++k) upright[first + row * depth + k] = left[first + k * rows + row];
      left = upright;
    }
    left = layer.rounded(call, left);
    layer.prepare_weights(call);
    const int64_t products = element_count(batch);
    if (spec.layout.matrices == 1) return layer.multiply(0, left, products * rows, depth, sums, columns);
    for (int64_t i = 0; i < products; ++i) {
      poll_interrupt();
      layer.multiply(broadcast_source(i, batch, right_batch),
                     left + broadcast_source(i, batch, left_batch) * rows * depth, rows, depth,
                     sums + i * rows * columns, columns);
    }
  }

  LayerSpec spec;
};

const RegisterOps kOps = {
    {OpCode::FULLY_CONNECTED, {fully_connected_shape, run_layer<FullyConnected>}},
    {OpCode::BATCH_MATMUL, {batch_matmul_shape, run_layer<BatchMatMul>}},
    {"BatchMatMulV2", {batch_matmul_shape, run_layer<BatchMatMul>}},
    {"MatMul", {batch_matmul_shape, run_layer<BatchMatMul>}},
};

}  // namespace
}  // namespace circleopt
