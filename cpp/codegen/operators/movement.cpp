// Operators that only move elements. Most are a strided view of their input, which is copied unless it is dense.
#include "codegen/operators/parameters.h"
#include "ir/constants.h"
#include "ops/core/operands.h"
#include "ops/tensor/slicing.h"

namespace circleopt::codegen {
namespace {

using enum BuiltinOperator;

std::vector<int64_t> ints_of(const Op& op, size_t index) {
  const std::optional<std::vector<int64_t>> values = constant_ints(op.input(index));
  check(values.has_value(), "its operand ", index, " is no constant");
  return *values;
}

void view(const Op& op, Lowering& out, const View& view) { out.bind_view(op.output(), out.operand(op.input(0)), view); }

void reshape(const Op& op, Lowering& out) { view(op, out, View(op.output()->shape)); }

void transpose(const Op& op, Lowering& out) {
  std::vector<int64_t> order = ints_of(op, 1);
  for (int64_t& axis : order) axis = normalize_axis(axis, order.size());
  view(op, out, View(op.input(0)->shape).permute(order));
}

void reverse(const Op& op, Lowering& out) {
  View from(op.input(0)->shape);
  for (int64_t given : ints_of(op, 1)) {
    const size_t axis = normalize_axis(given, from.shape.size());
    from.narrow(axis, from.shape[axis] - 1, from.shape[axis], -1);
  }
  view(op, out, from);
}

void slice(const Op& op, Lowering& out) {
  const std::optional<Slicing> slicing = slicing_of(op);
  check(slicing.has_value(), "its bounds are not constant");
  View from(op.input(0)->shape);
  size_t index = 0;
  for (const AxisSlice& axis : slicing->axes) from.narrow(index++, axis.begin, axis.size, axis.stride);
  view(op, out, from);
}

void tile(const Op& op, Lowering& out) {
  Shape once, repeated;
  for (size_t axis = 0; axis < op.input(0)->rank(); ++axis) {
    const int64_t size = op.input(0)->shape[axis];
    once.insert(once.end(), {1, size});
    repeated.insert(repeated.end(), {op.output()->shape[axis] / std::max<int64_t>(size, 1), size});
  }
  view(op, out, View(once).broadcast_to(repeated));
}

void broadcast_to(const Op& op, Lowering& out) {
  view(op, out, View(op.input(0)->shape).broadcast_to(op.output()->shape));
}

void move_blocks(const Op& op, Lowering& out) {
  const int64_t block = op.int_option("block_size");
  const Shape& in = op.input(0)->shape;
  const Shape blocks = op.code == SPACE_TO_DEPTH ? Shape{in[0], in[1] / block, block, in[2] / block, block, in[3]}
                                                 : Shape{in[0], in[1], in[2], block, block, in[3] / block / block};
  view(op, out, View(blocks).permute({0, 1, 3, 2, 4, 5}));
}

// The place of each part in the whole. The parts of PACK and UNPACK lack the axis.
std::vector<View> places(const Shape& whole, int64_t given_axis, const std::vector<Tensor*>& parts) {
  const size_t axis = normalize_axis(given_axis, whole.size());
  std::vector<View> views;
  int64_t begin = 0;
  for (const Tensor* part : parts) {
    const int64_t size = part->rank() == whole.size() ? part->shape[axis] : 1;
    views.push_back(View(whole).narrow(axis, begin, size));
    begin += size;
  }
  return views;
}

// More parts than these, such as the steps of an unrolled loop, are each put in place as soon as they are computed.
// With fewer, as in a skip connection, that would only make the whole live longer.
constexpr size_t kFewParts = 4;

void join(const Op& op, Lowering& out) {
  const Operand whole = out.result(op.output());
  const std::vector<View> views = places(op.output()->shape, op.int_option("axis"), op.inputs());
  for (size_t i = 0; i < views.size(); ++i) {
    out.copy_rescaled(whole, views[i], *op.output(), out.operand(op.input(i)), *op.input(i));
    if (views.size() > kFewParts) out.hurry();
  }
}

void cut(const Op& op, Lowering& out) {
  const Tensor* whole = op.input(op.code == SPLIT ? 1 : 0);
  const int64_t axis = op.code == UNPACK ? op.int_option("axis") : ints_of(op, op.code == SPLIT ? 0 : 2)[0];
  const std::vector<View> views = places(whole->shape, axis, op.outputs());
  for (size_t i = 0; i < views.size(); ++i) out.bind_view(op.output(i), out.operand(whole), views[i]);
}

// The part of `outer` that lies within margins, two for each axis from `first` on.
View inside(const Shape& outer, const std::vector<int64_t>& margins, size_t first = 0) {
  View view(outer);
  for (size_t i = 0; i < margins.size(); i += 2, ++first)
    view.narrow(first, margins[i], outer[first] - margins[i] - margins[i + 1]);
  return view;
}

void fill_with(Operand to, Operand element, Lowering& out) {
  out.copy(to, View({to.count}), element, View({}).broadcast_to({to.count}));
}

void pad(const Op& op, Lowering& out) {
  const Operand result = out.result(op.output());
  if (op.input(2)) {
    fill_with(result, out.operand(op.input(2)), out);
  } else {
    out.fill(result, zero_of(*op.output()));
  }
  out.copy(result, inside(op.output()->shape, ints_of(op, 1)), out.operand(op.input(0)), View(op.input(0)->shape));
}

// The filled part of the result grows axis by axis, by mirroring itself.
void mirror_pad(const Op& op, Lowering& out) {
  const Shape& shape = op.output()->shape;
  const std::vector<int64_t> margins = ints_of(op, 1);
  const int64_t gap = static_cast<MirrorPadMode>(op.int_option("mode")) == MirrorPadMode::REFLECT;
  const Operand result = out.result(op.output());
  View filled = inside(shape, margins);
  out.copy(result, filled, out.operand(op.input(0)), View(filled.shape));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t before = margins[2 * axis], end = before + filled.shape[axis];
    filled.narrow(axis, -before, shape[axis]);
    const auto mirror = [&](int64_t from, int64_t to, int64_t size) {
      out.copy(result, View(filled).narrow(axis, to, size), result, View(filled).narrow(axis, from, size, -1));
    };
    mirror(2 * before - 1 + gap, 0, before);
    mirror(end - 1 - gap, end, margins[2 * axis + 1]);
  }
}

// SPACE_TO_BATCH_ND and its inverse, by way of the spatial form with its margins.
void move_batches(const Op& op, Lowering& out) {
  const bool to_batch = op.code == SPACE_TO_BATCH_ND;
  const Shape blocks = ints_of(op, 1);
  Shape spatial = (to_batch ? op.output() : op.input(0))->shape;
  spatial[0] /= element_count(blocks);
  for (size_t i = 0; i < blocks.size(); ++i) spatial[i + 1] *= blocks[i];
  View batched(spatial);
  const std::vector<int64_t> block_strides = sub_shape(batched.strides, 1, blocks.size() + 1);
  for (size_t i = 0; i < blocks.size(); ++i) batched.narrow(i + 1, 0, spatial[i + 1] / blocks[i], blocks[i]);
  batched.shape = joined(blocks, batched.shape);
  batched.strides = joined(block_strides, batched.strides);

  const View cropped = inside(spatial, ints_of(op, 2), 1);
  const Operand input = out.operand(op.input(0));
  const Operand padded = out.temporary("padded", input.type, element_count(spatial));
  if (to_batch) out.fill(padded, zero_of(*op.output()));
  const View& written = to_batch ? cropped : batched;
  out.copy(padded, written, input, View(written.shape));
  out.bind_view(op.output(), padded, to_batch ? batched : cropped);
}

void fill(const Op& op, Lowering& out) {
  const Operand result = out.result(op.output());
  op.code == FILL ? fill_with(result, out.operand(op.input(1)), out) : out.fill(result, zero_of(*op.output()));
}

void update_slice(const Op& op, Lowering& out) {
  const Shape& update = op.input(1)->shape;
  const std::vector<int64_t> starts = ints_of(op, 2);
  View to(op.output()->shape);
  for (size_t axis = 0; axis < update.size(); ++axis)
    to.narrow(axis, std::clamp<int64_t>(starts[axis], 0, to.shape[axis] - update[axis]), update[axis]);
  const Operand result = out.result(op.output());
  out.copy(result, out.operand(op.input(0)));
  out.copy(result, to, out.operand(op.input(1)), View(update));
}

// Generated code cannot fail, so an index that is out of range takes the nearest row.
std::string clipped(std::string_view index, int64_t rows, Lowering& out) {
  check(rows > 0, "its table is empty");
  out.include("scalar_integer");
  return text("(int32_t)co_int_clip(", index, ", 0, ", rows - 1, ")");
}

std::string copy_row(int64_t width, TensorType type) {
  return text("memcpy($0, $1 + row * ", width, ", ", width, " * sizeof(", c_type(type), "));");
}

// The table is [batches, outer, rows, width], and the indices are [batches, picks]. The code sets `row`.
Step pick_rows(const Op& op, const Tensor& table, const Tensor& indices, size_t axis, size_t batch_rank,
               Lowering& out) {
  const int64_t outer = element_count(table.shape, batch_rank, axis), width = element_count(table.shape, axis + 1);
  const int64_t picks = element_count(indices.shape, batch_rank), block = table.shape[axis] * width;
  return {
      .space = {element_count(table.shape, 0, batch_rank), outer, picks},
      .accesses = {out.result(op.output()).at({outer * picks * width, picks * width, width}, width),
                   out.operand(&table).at({outer * block, block}, block), out.operand(&indices).at({picks, 0, 1}, 1)},
      .code = text("const int32_t row = ", clipped("@2", table.shape[axis], out), ";\n")};
}

void gather(const Op& op, Lowering& out) {
  const Tensor &table = *op.input(0), &indices = *op.input(1);
  const size_t axis = normalize_axis(op.int_option("axis"), table.rank());
  const int64_t batch_dims = op.int_option("batch_dims");
  Step step = pick_rows(op, table, indices, axis, batch_dims < 0 ? batch_dims + indices.rank() : batch_dims, out);
  step.code += copy_row(step.accesses[0].extent, table.type);
  out.add(std::move(step));
}

void embedding_lookup(const Op& op, Lowering& out) {
  const Tensor& table = *op.input(1);
  Step step = pick_rows(op, table, *op.input(0), 0, 0, out);
  const int64_t width = step.accesses[0].extent;
  if (table.type == op.output()->type) {
    step.code += copy_row(width, table.type);
    return out.add(std::move(step));
  }
  const std::vector<Affine> rows = channel_affines(described(table), 0);
  check(table.type == TensorType::INT8, "its table is ", table.type);
  std::vector<float> scales;
  for (const Affine& row : rows) {
    check(row.zero_point == rows[0].zero_point, "the zero points of its table differ");
    scales.push_back(row.scale);
  }
  const std::string scale = table.quantization->scale.size() == 1
                                ? literal(scales[0])
                                : out.name_of(out.constant("scales", TensorType::FLOAT32, scales)) + "[row]";
  out.include("real");
  step.code += text("for (int32_t k = 0; k < ", width, "; ++k) ($0)[k] = co_dequantize(($1)[row * ", width, " + k], ",
                    scale, ", ", rows[0].zero_point, ");");
  out.add(std::move(step));
}

void gather_nd(const Op& op, Lowering& out) {
  const Tensor &table = *op.input(0), &indices = *op.input(1);
  const int64_t depth = indices.shape.back(), width = element_count(table.shape, depth);
  std::string row = "0";
  for (int64_t axis = 0; axis < depth; ++axis) {
    const std::string index = clipped(text("($2)[", axis, "]"), table.shape[axis], out);
    row = axis == 0 ? index : text("(", row, ") * ", table.shape[axis], " + ", index);
  }
  out.add({.space = {element_count(indices.shape, 0, indices.rank() - 1)},
           .accesses = {out.result(op.output()).rows(width), out.operand(&table).whole(),
                        out.operand(&indices).rows(depth)},
           .code = text("const int32_t row = ", row, ";\n", copy_row(width, table.type))});
}

void one_hot(const Op& op, Lowering& out) {
  const Shape& shape = op.output()->shape;
  const size_t axis = normalize_axis(op.int_option("axis"), shape.size());
  Shape indices = shape;
  indices[axis] = 1;
  std::vector<int64_t> along_axis(shape.size());
  along_axis[axis] = 1;
  const Operand result = out.result(op.output());
  out.include("scalar_compare");
  out.add({.space = shape,
           .accesses = {result.at(View(shape)), out.operand(op.input(0)).at(View(indices).broadcast_to(shape)),
                        out.counter(along_axis), out.operand(op.input(2)).whole(), out.operand(op.input(3)).whole()},
           .code = text("@0 = (", c_type(result.type), ")(co_int_equal(@1, $2) ? @3 : @4);")});
}

const RegisterEmitters kEmitters = {
    {RESHAPE, reshape},
    {SQUEEZE, reshape},
    {EXPAND_DIMS, reshape},
    {TRANSPOSE, transpose},
    {REVERSE_V2, reverse},
    {SLICE, slice},
    {STRIDED_SLICE, slice},
    {TILE, tile},
    {BROADCAST_TO, broadcast_to},
    {SPACE_TO_DEPTH, move_blocks},
    {DEPTH_TO_SPACE, move_blocks},
    {CONCATENATION, join},
    {PACK, join},
    {SPLIT, cut},
    {SPLIT_V, cut},
    {UNPACK, cut},
    {PAD, pad},
    {PADV2, pad},
    {MIRROR_PAD, mirror_pad},
    {SPACE_TO_BATCH_ND, move_batches},
    {BATCH_TO_SPACE_ND, move_batches},
    {FILL, fill},
    {ZEROS_LIKE, fill},
    {DYNAMIC_UPDATE_SLICE, update_slice},
    {GATHER, gather},
    {GATHER_ND, gather_nd},
    {EMBEDDING_LOOKUP, embedding_lookup},
    {ONE_HOT, one_hot},
};

}  // namespace
}  // namespace circleopt::codegen
