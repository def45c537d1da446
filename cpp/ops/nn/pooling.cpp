// Pools over NHWC images. Padding never counts, and quantized averages and maxima keep the input's scale.
#include "ops/core/real.h"
#include "ops/nn/window.h"
#include "schema/flex_map.h"
#include "support/limits.h"

namespace circleopt {
namespace {

Window pool_window(Padding padding, int64_t input, int64_t size, int64_t stride) {
  check(size >= 1, "a window cannot have the size ", size);
  return {padding, input, size, stride};
}

struct Pool {
  Shape input;
  Window y, x;

  Shape output() const { return {input[0], y.output, x.output, input[3]}; }

  // For each output pixel in order: take(place) for the first element of each pixel in its window, then finish(count).
  template <class Take, class Finish>
  void slide(Take take, Finish finish) const {
    if (element_count(output()) == 0) return;
    for (int64_t line = 0; line < input[0] * y.output; ++line) {
      poll_interrupt();
      const Window::Taps rows = y.at(line % y.output);
      const int64_t top = line / y.output * y.input + rows.origin;
      for (int64_t place = 0; place < x.output; ++place) {
        const Window::Taps columns = x.at(place);
        for (int64_t row = rows.first; row < rows.end; ++row)
          for (int64_t column = columns.first; column < columns.end; ++column)
            take(((top + row) * x.input + columns.origin + column) * input[3]);
        finish(rows.count() * columns.count());
      }
    }
  }

  // Folds each channel of each window into `start` with `add`, and writes result(folded, pixels in the window).
  template <class T, class Sum, class Add, class Result>
  void reduce(const Call& call, const T* from, T* to, Sum start, Add add, Result result) const {
    const int64_t channels = input[3];
    Sum* sums = call.scratch<Sum>(channels);
    std::fill_n(sums, channels, start);
    slide(
        [&](int64_t place) {
          for (int64_t i = 0; i < channels; ++i) sums[i] = add(sums[i], from[place + i]);
        },
        [&](int64_t count) {
          for (int64_t i = 0; i < channels; ++i) *to++ = result(sums[i], count);
          std::fill_n(sums, channels, start);
        });
  }
};

Pool builtin_pool(const Call& call) {
  check_rank(call.in(0), 4, "input");
  const Op& op = call.op;
  const Shape& shape = call.in(0).shape;
  return {shape, pool_window(padding_of(op), shape[1], op.int_option("filter_height"), op.int_option("stride_h")),
          pool_window(padding_of(op), shape[2], op.int_option("filter_width"), op.int_option("stride_w"))};
}

void pool_shape(Call& call) { call.set(0, builtin_pool(call).output()); }

template <class Add, class Result>
void pool_reals(Call& call, float start, Add add, Result result) {
  const Range<float> range = activation_range(call.op.activation());
  float* to = real_output(call, call.out());
  builtin_pool(call).reduce(call, real_input(call, call.in(0)), to, start, add, [&](float sum, int64_t count) {
    return range.clamp(result(sum, static_cast<float>(count)));
  });
  store_reals(to, call.out());
}

template <class Add, class Result>
void pool_stored(Call& call, int64_t start, Add add, Result result) {
  const Value &input = call.in(0), &out = call.out();
  const Range<int32_t> range = activation_range(call.op.activation(), out);
  int32_t *from = call.scratch<int32_t>(input.count()), *to = call.scratch<int32_t>(out.count());
  load_ints(input.type, input.data, input.count(), from);
  builtin_pool(call).reduce(call, from, to, start, add, [&](int64_t sum, int64_t count) {
    return range.clamp(static_cast<int32_t>(result(sum, count)));
  });
  store_ints(out.type, to, out.count(), out.data);
}

void average_pool(Call& call) {
  const auto add = [](auto sum, auto x) { return sum + x; };
  if (!is_quantized_type(call.in(0).type)) return pool_reals(call, 0, add, [](float sum, float n) { return sum / n; });
  pool_stored(call, 0, add, [](int64_t total, int64_t n) {
    const int64_t sum = static_cast<int32_t>(total);  // it wraps around on LiteRT and TFLite Micro
    return (sum > 0 ? sum + n / 2 : sum - n / 2) / n;
  });
}

void max_pool(Call& call) {
  const auto larger = [](auto maximum, auto x) { return x > maximum ? x : maximum; };
  const auto itself = [](auto maximum, auto) { return maximum; };
  if (is_quantized_type(call.in(0).type)) return pool_stored(call, std::numeric_limits<int32_t>::min(), larger, itself);
  pool_reals(call, std::numeric_limits<float>::lowest(), larger, itself);
}

void l2_pool(Call& call) {
  pool_reals(
      call, 0, [](float sum, float x) { return sum + x * x; }, [](float sum, float n) { return std::sqrt(sum / n); });
}

FlexMap custom_options(const Call& call) {
  const std::optional<FlexMap> options = FlexMap::decode(call.op.custom_options);
  check(options.has_value(), "its options are not a FlexBuffer map");
  return *options;
}

Pool argmax_pool(const Call& call, const FlexMap& options) {
  check_rank(call.in(0), 4, "input");
  const std::vector<int64_t> sizes = options.integers("ksize"), strides = options.integers("strides");
  for (const std::vector<int64_t>& list : {sizes, strides})
    check(list.size() == 4 && list[0] == 1 && list[3] == 1, "ksize and strides must be [1, height, width, 1], not ",
          list);
  const std::string word = options.string("padding");
  check(word == "SAME" || word == "VALID", "the padding must be SAME or VALID, not ", quote(word));
  const Padding padding = word == "SAME" ? Padding::SAME : Padding::VALID;
  const Shape& shape = call.in(0).shape;
  return {shape, pool_window(padding, shape[1], sizes[1], strides[1]),
          pool_window(padding, shape[2], sizes[2], strides[2])};
}

void max_pool_with_argmax_shape(Call& call) {
  const Shape shape = argmax_pool(call, custom_options(call)).output();
  call.set(0, shape);
  call.set(1, shape, call.out(1).type == TensorType::INT32 ? TensorType::INT32 : TensorType::INT64);
}

// The index is that of the first largest element, in the flattened image or the flattened batch.
void max_pool_with_argmax(Call& call) {
  const FlexMap options = custom_options(call);
  const Pool pool = argmax_pool(call, options);
  const int64_t channels = pool.input[3];
  const int64_t period = element_count(pool.input, options.integer("include_batch_in_index") ? 0 : 1);
  const float* from = real_input(call, call.in(0));
  float* to = real_output(call, call.out());
  const Value& indices = call.out(1);
  int64_t* best = call.scratch<int64_t>(channels);
  int64_t written = 0;
  std::fill_n(best, channels, -1);
  pool.slide(
      [&](int64_t place) {
        for (int64_t i = 0; i < channels; ++i)
          if (best[i] < 0 || from[place + i] > from[best[i]]) best[i] = place + i;
      },
      [&](int64_t) {
        for (int64_t i = 0; i < channels; ++i, ++written) {
          to[written] = from[best[i]];
          if (indices.type == TensorType::INT64) {
            indices.as<int64_t>()[written] = best[i] % period;
          } else {
            indices.as<int32_t>()[written] = static_cast<int32_t>(best[i] % period);
          }
          best[i] = -1;
        }
      });
  store_reals(to, call.out());
}

const RegisterOps kOps = {
    {OpCode::AVERAGE_POOL_2D, {pool_shape, average_pool}},
    {OpCode::MAX_POOL_2D, {pool_shape, max_pool}},
    {OpCode::L2_POOL_2D, {pool_shape, l2_pool}},
    {"MaxPoolWithArgmax", {max_pool_with_argmax_shape, max_pool_with_argmax}},
};

}  // namespace
}  // namespace circleopt
