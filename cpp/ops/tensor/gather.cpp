// Reading and writing at indices that come from data.
#include "ops/core/fixed_point.h"
#include "ops/core/numbers.h"
#include "ops/core/operands.h"

namespace circleopt {
namespace {

// Needs no runtime, as inference runs GATHER too.
int64_t index_at(const Value& indices, int64_t place) {
  if (indices.type == TensorType::INT32) return indices.as<int32_t>()[place];
  int64_t index;
  convert(indices.type, indices.as<char>() + place * element_size(indices.type), TensorType::INT64, &index, 1);
  return index;
}

// The table is [batches, outer, rows, width], and the indices are [batches, picks].
struct Gather {
  Gather(const Value& table, const Value& indices, size_t axis, size_t batch_rank)
      : batches(element_count(table.shape, 0, batch_rank)),
        outer(element_count(table.shape, batch_rank, axis)),
        rows(table.shape[axis]),
        width(element_count(table.shape, axis + 1)),
        picks(element_count(indices.shape, batch_rank)) {}

  void run(const Value& table, const Value& indices, Value& out) const {
    if (out.count() == 0) return;
    for (int64_t block = 0; block < batches * outer; ++block) {
      for (int64_t pick = 0; pick < picks; ++pick) {
        const int64_t row = checked_index(index_at(indices, block / outer * picks + pick), rows);
        copy_elements(table, (block * rows + row) * width, out, (block * picks + pick) * width, width);
      }
    }
  }

  int64_t batches, outer, rows, width, picks;
};

size_t gather_axis(const Call& call) { return normalize_axis(call.op.int_option("axis"), call.in(0).rank()); }

size_t batch_rank(const Call& call) {
  const int64_t given = call.op.int_option("batch_dims"), rank = call.in(1).rank();
  const int64_t count = given < 0 ? given + rank : given;
  check(count >= 0 && count <= rank && count <= static_cast<int64_t>(gather_axis(call)), "batch_dims ", given,
        " is out of range for its axis and indices");
  return count;
}

void gather_shape(Call& call) {
  check_integers(call, 1);
  const Shape &table = call.in(0).shape, &indices = call.in(1).shape;
  const size_t axis = gather_axis(call), batch = batch_rank(call);
  const Shape front =
      joined(merge_shapes(sub_shape(table, 0, batch), sub_shape(indices, 0, batch)), sub_shape(table, batch, axis));
  call.set(0, joined(joined(front, sub_shape(indices, batch)), sub_shape(table, axis + 1)));
}

void gather(Call& call) {
  const auto make = [&] {
    return std::make_shared<Gather>(call.in(0), call.in(1), gather_axis(call), batch_rank(call));
  };
  call.cached<Gather>(make).run(call.in(0), call.in(1), call.out());
}

// A quantized table with a float output is dequantized, row by row or as a whole.
bool dequantizes(const Call& call) {
  return call.out().type == TensorType::FLOAT32 && call.in(1).quantization() && !is_float(call.in(1).type);
}

void embedding_shape(Call& call) {
  check_integers(call, 0);
  check(call.in(0).rank() == 1, "its indices must be a vector, not ", call.in(0).shape);
  check_rank_from(call.in(1), 2);
  call.set(0, joined(call.in(0).shape, sub_shape(call.in(1).shape, 1)),
           dequantizes(call) ? TensorType::FLOAT32 : call.in(1).type);
}

void embedding_lookup(Call& call) {
  const Value &indices = call.in(0), &table = call.in(1);
  const Gather plan(table, indices, 0, 0);
  if (!dequantizes(call)) return plan.run(table, indices, call.out());
  if (call.out().count() == 0) return;
  using Affines = std::vector<Affine>;
  const Affines& affines = call.cached<Affines>([&] { return std::make_shared<Affines>(channel_affines(table, 0)); });
  // Old converters wrote symmetric int8 weights as UINT8, and LiteRT reads them so.
  const TensorType type = table.type == TensorType::UINT8 ? TensorType::INT8 : table.type;
  int32_t* stored = call.scratch<int32_t>(plan.width);
  float* out = call.out().as<float>();
  for (int64_t pick = 0; pick < plan.picks; ++pick) {
    const int64_t row = checked_index(index_at(indices, pick), plan.rows);
    const Affine affine = affines[row];
    load_ints(affine.zero_point ? table.type : type, table.as<char>() + row * plan.width * element_size(type),
              plan.width, stored);
    out = std::transform(stored, stored + plan.width, out, [&](int32_t x) { return affine.dequantize(x); });
  }
}

// The shape of the slices of `target` that indices of the shape [..., depth] name.
Shape slices_shape(const Call& call, size_t indices_operand, const Shape& target) {
  check_integers(call, indices_operand);
  check_rank_from(call.in(indices_operand), 1);
  const Shape& indices = call.in(indices_operand).shape;
  if (indices.back() < 0) throw NeedsData();
  const size_t depth = indices.back();
  check(depth <= target.size(), "indices of ", depth, " coordinates do not fit ", target);
  return joined(sub_shape(indices, 0, indices.size() - 1), sub_shape(target, depth));
}

// The row-major number of the slice of `target` that the tuple'th `depth` indices name.
int64_t slice_number(const Value& indices, int64_t tuple, size_t depth, const Shape& target) {
  int64_t number = 0;
  for (size_t axis = 0; axis < depth; ++axis)
    number = number * target[axis] + checked_index(index_at(indices, tuple * depth + axis), target[axis]);
  return number;
}

void gather_nd_shape(Call& call) { call.set(0, slices_shape(call, 1, call.in(0).shape)); }

void gather_nd(Call& call) {
  const Value &table = call.in(0), &indices = call.in(1);
  const size_t depth = indices.shape.back();
  const int64_t width = element_count(table.shape, depth), count = call.out().count();
  for (int64_t tuple = 0; tuple * width < count; ++tuple)
    copy_elements(table, slice_number(indices, tuple, depth, table.shape) * width, call.out(), tuple * width, width);
}

void scatter_nd_shape(Call& call) {
  const Value& updates = call.in(1);
  if (updates.type != TensorType::BOOL) check_number(updates.type);
  const Shape shape = shape_operand(call, 2), slices = slices_shape(call, 0, shape);
  check(shapes_fit(updates.shape, slices), "its updates must have the shape ", slices, ", not ", updates.shape);
  call.set(0, shape, updates.type);
}

void scatter_nd(Call& call) {
  Value& out = call.out();
  const size_t depth = call.in(0).shape.back();
  const int64_t width = element_count(out.shape, depth), count = call.in(1).count();
  with_wide_type(out.type, [&]<class T>(T) {
    const T* updates = read_as<T>(call, call.in(1));
    write_as<T>(call, out, [&](T* sums) {
      std::fill_n(sums, out.count(), 0);
      for (int64_t tuple = 0; tuple * width < count; ++tuple) {
        T* slice = sums + slice_number(call.in(0), tuple, depth, out.shape) * width;
        std::transform(slice, slice + width, updates + tuple * width, slice, Plus());
      }
    });
  });
}

void sparse_to_dense_shape(Call& call) {
  const Value &indices = call.in(0), &values = call.in(2);
  check_integers(call, 0);
  check_same_type(values, call.in(3));
  check_one_element(call, 3);
  const Shape shape = shape_operand(call, 1);
  check(indices.rank() <= 2 && dims_fit(element_count(indices.shape, 1), shape.size()), "indices of the shape ",
        indices.shape, " do not fit ", shape);
  check(values.rank() == 0 || shapes_fit(values.shape, {element_count(indices.shape, 0, 1)}), "values of the shape ",
        values.shape, " do not fit indices of the shape ", indices.shape);
  call.set(0, shape, values.type);
}

void sparse_to_dense(Call& call) {
  const Value &indices = call.in(0), &values = call.in(2);
  Value& out = call.out();
  fill_elements(call.in(3).data, element_size(out.type), out.count(), out.data);
  const int64_t count = element_count(indices.shape, 0, 1);
  check(out.rank() > 0 || count <= 1, "it has ", count, " values for one element");
  for (int64_t tuple = 0; tuple < count; ++tuple)
    copy_elements(values, values.rank() ? tuple : 0, out, slice_number(indices, tuple, out.rank(), out.shape), 1);
}

void update_slice_shape(Call& call) {
  const Shape &whole = call.in(0).shape, &update = call.in(1).shape;
  check_same_type(call.in(0), call.in(1));
  check_integers(call, 2);
  const auto within = [](int64_t part, int64_t dim) { return part <= dim || dim < 0; };
  check(std::equal(update.begin(), update.end(), whole.begin(), whole.end(), within), "an update of the shape ", update,
        " does not fit ", whole);
  check(dims_fit(call.in(2).count(), whole.size()), "it needs a start for each axis of ", whole);
  call.set(0, whole);
}

// By its definition, a start that is out of range moves so that the update fits.
void update_slice(Call& call) {
  const Value& update = call.in(1);
  copy_input(call);
  View to(call.out().shape);
  for (size_t axis = 0; axis < update.rank(); ++axis) {
    const int64_t size = update.shape[axis];
    to.narrow(axis, std::clamp<int64_t>(index_at(call.in(2), axis), 0, to.shape[axis] - size), size);
  }
  copy_walk({View(update.shape), to}, element_size(update.type), update.data, call.out().data);
}

size_t one_hot_axis(const Call& call) { return normalize_axis(call.op.int_option("axis"), call.in(0).rank() + 1); }

void one_hot_shape(Call& call) {
  check_integers(call, 0);
  check_same_type(call.in(2), call.in(3));
  for (size_t operand = 1; operand <= 3; ++operand) check_one_element(call, operand);
  Shape shape = call.in(0).shape;
  shape.insert(shape.begin() + one_hot_axis(call), shape_operand(call, 1)[0]);
  call.set(0, shape, call.in(2).type);
}

// By its definition, an index that is out of range turns nothing on.
void one_hot(Call& call) {
  Value& out = call.out();
  const size_t axis = one_hot_axis(call);
  const int64_t depth = out.shape[axis], inner = element_count(out.shape, axis + 1), count = call.in(0).count();
  fill_elements(call.in(3).data, element_size(out.type), out.count(), out.data);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t index = index_at(call.in(0), i);
    if (index >= 0 && index < depth)
      copy_elements(call.in(2), 0, out, (i / inner * depth + index) * inner + i % inner, 1);
  }
}

const RegisterOps kOps = {
    {OpCode::GATHER, {gather_shape, gather, kMovesData}},
    {OpCode::GATHER_ND, {gather_nd_shape, gather_nd, kMovesData}},
    {OpCode::EMBEDDING_LOOKUP, {embedding_shape, embedding_lookup}},
    {OpCode::SCATTER_ND, {scatter_nd_shape, scatter_nd}},
    {OpCode::SPARSE_TO_DENSE, {sparse_to_dense_shape, sparse_to_dense}},
    {OpCode::DYNAMIC_UPDATE_SLICE, {update_slice_shape, update_slice}},
    {OpCode::ONE_HOT, {one_hot_shape, one_hot}},
};

}  // namespace
}  // namespace circleopt
