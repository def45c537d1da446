// Reductions over axes and over segments, and running sums.
#include <cfloat>

#include "ops/core/fixed_point.h"
#include "ops/core/numbers.h"
#include "ops/core/operands.h"
#include "ops/math/integer_params.h"
#include "schema/flex_map.h"

namespace circleopt {
namespace {

// What a reduction of no elements gives. For an extreme, it is the far end of what the type holds.
template <class T>
T identity(Plus, TensorType) {
  return 0;
}
template <class T>
T identity(Times, TensorType) {
  return 1;
}
template <class T>
T identity(Smaller, TensorType type) {
  if constexpr (std::is_floating_point_v<T>) return std::numeric_limits<T>::infinity();
  if (type == TensorType::BOOL) return 1;
  if (type == TensorType::UINT32) return UINT32_MAX;
  return static_cast<T>(type == TensorType::INT64 ? INT64_MAX : range_of(type).high);
}
template <class T>
T identity(Larger, TensorType type) {
  if constexpr (std::is_floating_point_v<T>) return -std::numeric_limits<T>::infinity();
  if (type == TensorType::BOOL || type == TensorType::UINT32) return 0;
  return static_cast<T>(type == TensorType::INT64 ? INT64_MIN : range_of(type).low);
}

bool keeps_dims(const Op& op) {
  if (op.code != OpCode::CUSTOM) return op.int_option("keep_dims");
  const auto options = FlexMap::decode(op.custom_options);
  return options && options->integer("keep_dims");
}

// An axis may be given twice.
std::vector<bool> reduced_axes(Call& call) {
  std::vector<bool> reduced(call.in(0).rank());
  for (int64_t axis : call.ints(1))
    if (!reduced.empty()) reduced[normalize_axis(axis, reduced.size())] = true;  // LiteRT lets a scalar be
  return reduced;
}

Shape reduced_shape(Call& call, bool keep_dims) {
  const Shape& in = call.in(0).shape;
  if (!known_ints(call, 1)) {
    if (!keep_dims && call.in(1).count() != 1) throw NeedsData();
    return Shape(keep_dims || in.empty() ? in.size() : in.size() - 1, kUnknown);
  }
  const std::vector<bool> reduced = reduced_axes(call);
  Shape shape;
  for (size_t axis = 0; axis < in.size(); ++axis)
    if (keep_dims || !reduced[axis]) shape.push_back(reduced[axis] ? 1 : in[axis]);
  return shape;
}

void reduce_shape(Call& call) {
  check_number(call.in(0).type);
  call.set(0, reduced_shape(call, keeps_dims(call.op)));
}

void reduce_bools_shape(Call& call) {
  check(call.in(0).type == TensorType::BOOL, "it takes BOOL, not ", call.in(0).type);
  call.set(0, reduced_shape(call, keeps_dims(call.op)));
}

template <class Function, class In, class T>
void accumulate(Call& call, const In* in, T* out) {
  const Walk& walk = call.cached<Walk>([&] {
    const Shape& shape = call.in(0).shape;
    return std::make_shared<Walk>(Walk{View(shape), View(reduced_shape(call, true)).broadcast_to(shape)});
  });
  std::fill_n(out, call.out().count(), identity<T>(Function(), call.in(0).type));
  walk.rows([&](const Walk::Offsets& at) {
    const In *row = in + at[0], *end = row + walk.length();
    T* to = out + at[1];
    if (walk.step(1) != 0) {
      for (; row != end; ++row, ++to) *to = Function()(*to, T(*row));
    } else {
      T total = *to;
      for (; row != end; ++row) total = Function()(total, T(*row));
      *to = total;
    }
  });
}

// `finish` takes each total to its result. Floats are totalled in double.
template <class Function, class Finish>
void reduce_then(Call& call, Finish finish) {
  with_wide_type(call.in(0).type, [&]<class T>(T) {
    using In = std::conditional_t<std::is_floating_point_v<T>, float, T>;
    write_as<T>(call, call.out(), [&](T* out) {
      accumulate<Function>(call, read_as<In>(call, call.in(0)), out);
      std::transform(out, out + call.out().count(), out, finish);
    });
  });
}

template <class Function>
void reduce(Call& call) {
  reduce_then<Function>(call, [](auto total) { return total; });
}

int64_t terms_in_each(const Call& call) { return call.in(0).count() / std::max<int64_t>(call.out().count(), 1); }

void quantized_sum(Call& call, int64_t divisor) {
  const auto params = rescale_params(call.in(0), call.out(), terms_in_each(call), std::max<int64_t>(divisor, 1));
  write_as<int64_t>(call, call.out(), [&](int64_t* out) {
    accumulate<Plus>(call, read_as<int64_t>(call, call.in(0)), out);
    // A sum wraps around at 32 bits, as on LiteRT and TFLite Micro.
    std::transform(out, out + call.out().count(), out,
                   [&](int64_t total) { return co_rescale(&params, static_cast<int32_t>(total)); });
  });
}

void sum(Call& call) { is_quantized(call.in(0)) ? quantized_sum(call, 1) : reduce<Plus>(call); }

void mean(Call& call) {
  const int64_t terms = terms_in_each(call);
  if (is_quantized(call.in(0))) return quantized_sum(call, terms);
  reduce_then<Plus>(call, [=]<class T>(T total) {
    return terms ? total / static_cast<T>(terms) : std::numeric_limits<T>::quiet_NaN();  // 0 for an integer
  });
}

void product(Call& call) {
  const Value& in = call.in(0);
  if (!is_quantized(in)) return reduce<Times>(call);
  const Affine from = affine_of(in), to = affine_of(call.out());
  const Range<int32_t> range = range_of(in.type);
  const int64_t* stored = read_as<int64_t>(call, in);
  float* reals = call.scratch<float>(in.count());
  std::transform(stored, stored + in.count(), reals, [&](int64_t x) { return from.dequantize(x); });
  write_as<double>(call, call.out(), [&](double* out) {
    accumulate<Times>(call, reals, out);
    std::transform(out, out + call.out().count(), out, [&](double x) { return to.quantize(x, range); });
  });
}

// Calls visit(first, step) for each line of elements along an axis.
template <class Visit>
void for_each_line(const Shape& shape, size_t axis, Visit visit) {
  if (element_count(shape) == 0) return;
  View starts(shape);
  const int64_t step = starts.strides[axis];
  Walk({starts.narrow(axis, 0, 1)}).elements([&](const Walk::Offsets& at) { visit(at[0], step); });
}

size_t line_axis(Call& call) { return normalize_axis(call.scalar(1), call.in(0).rank()); }

void arg_shape(Call& call) {
  const Value& in = call.in(0);
  if (in.type != TensorType::BOOL) check_number(in.type);
  check_one_element(call, 1);
  if (known_ints(call, 1)) check(in.shape[line_axis(call)] != 0, "it has no elements to choose from");
  const auto option = static_cast<TensorType>(call.op.int_option("output_type"));
  call.set(0, reduced_shape(call, false), index_type(option == TensorType::FLOAT32 ? call.out().type : option));
}

// Of equal elements, the first wins.
template <bool kLargest>
void arg_extreme(Call& call) {
  const Value& in = call.in(0);
  const size_t axis = line_axis(call);
  with_wide_type(in.type, [&]<class T>(T) {
    const T* values = read_as<T>(call, in);
    write_as<int64_t>(call, call.out(), [&](int64_t* out) {
      for_each_line(in.shape, axis, [&](int64_t first, int64_t step) {
        int64_t best = 0;
        for (int64_t i = 1; i < in.shape[axis]; ++i) {
          const T value = values[first + i * step], extreme = values[first + best * step];
          if (kLargest ? value > extreme : value < extreme) best = i;
        }
        *out++ = best;
      });
    });
  });
}

void check_plain_number(const Value& value) {
  check_number(value.type);
  check(!is_quantized(value), "it does not take quantized operands");
}

void cumsum_shape(Call& call) {
  check_plain_number(call.in(0));
  if (known_ints(call, 1)) line_axis(call);
  call.set(0, call.in(0).shape);
}

void cumsum(Call& call) {
  const Value& in = call.in(0);
  const size_t axis = line_axis(call);
  const bool exclusive = call.op.int_option("exclusive"), reverse = call.op.int_option("reverse");
  with_wide_type(in.type, [&]<class T>(T) {
    const T* values = read_as<T>(call, in);
    write_as<T>(call, call.out(), [&](T* out) {
      for_each_line(in.shape, axis, [&](int64_t first, int64_t step) {
        T total = 0;
        for (int64_t i = 0, length = in.shape[axis]; i < length; ++i) {
          const int64_t place = first + (reverse ? length - 1 - i : i) * step;
          const T next = Plus()(total, values[place]);
          out[place] = exclusive ? total : next;
          total = next;
        }
      });
    });
  });
}

void set_segments(Call& call, int64_t count) {
  const Shape &data = call.in(0).shape, &ids = call.in(1).shape;
  check_plain_number(call.in(0));
  check_integers(call, 1);
  check(shapes_fit(ids, sub_shape(data, 0, ids.size())), "segment ids of the shape ", ids, " do not fit ", data);
  call.set(0, joined({count}, sub_shape(data, ids.size())));
}

void sorted_segments_shape(Call& call) {
  check(call.in(1).rank() == 1, "its segment ids must be a vector, not ", call.in(1).shape);
  const auto ids = known_ints(call, 1);
  if (!ids || ids->empty()) return set_segments(call, ids ? 0 : kUnknown);
  check(ids->front() >= 0 && std::is_sorted(ids->begin(), ids->end()), "its segment ids must be sorted, from 0 up");
  set_segments(call, add_dims(ids->back(), 1));
}

void unsorted_segments_shape(Call& call) {
  check_one_element(call, 2);
  set_segments(call, shape_operand(call, 2)[0]);
}

// By its definition, a row with a negative id is left out, and an empty segment's extreme is finite.
template <class Function>
void reduce_segments(Call& call) {
  Value& output = call.out();
  const int64_t *ids = read_as<int64_t>(call, call.in(1)), width = element_count(output.shape, 1);
  with_wide_type(output.type, [&]<class T>(T) {
    const T* rows = read_as<T>(call, call.in(0));
    T start = identity<T>(Function(), output.type);
    if constexpr (std::is_floating_point_v<T>) start = std::clamp<T>(start, -FLT_MAX, FLT_MAX);
    write_as<T>(call, output, [&](T* out) {
      std::fill_n(out, output.count(), start);
      for (int64_t row = 0, count = call.in(1).count(); row < count; ++row) {
        if (ids[row] < 0) continue;
        T* segment = out + checked_index(ids[row], output.shape[0]) * width;
        std::transform(segment, segment + width, rows + row * width, segment, Function());
      }
    });
  });
}

const RegisterOps kOps = {
    {OpCode::SUM, {reduce_shape, sum}},
    {OpCode::MEAN, {reduce_shape, mean}},
    {OpCode::REDUCE_PROD, {reduce_shape, product}},
    {OpCode::REDUCE_MAX, {reduce_shape, reduce<Larger>}},
    {OpCode::REDUCE_MIN, {reduce_shape, reduce<Smaller>}},
    {OpCode::REDUCE_ANY, {reduce_bools_shape, reduce<Larger>}},
    {OpCode::REDUCE_ALL, {reduce_bools_shape, reduce<Smaller>}},
    {"All", {reduce_bools_shape, reduce<Smaller>}},
    {OpCode::ARG_MAX, {arg_shape, arg_extreme<true>}},
    {OpCode::ARG_MIN, {arg_shape, arg_extreme<false>}},
    {OpCode::CUMSUM, {cumsum_shape, cumsum}},
    {OpCode::SEGMENT_SUM, {sorted_segments_shape, reduce_segments<Plus>}},
    {OpCode::UNSORTED_SEGMENT_SUM, {unsorted_segments_shape, reduce_segments<Plus>}},
    {OpCode::UNSORTED_SEGMENT_PROD, {unsorted_segments_shape, reduce_segments<Times>}},
    {OpCode::UNSORTED_SEGMENT_MAX, {unsorted_segments_shape, reduce_segments<Larger>}},
    {OpCode::UNSORTED_SEGMENT_MIN, {unsorted_segments_shape, reduce_segments<Smaller>}},
};

}  // namespace
}  // namespace circleopt
