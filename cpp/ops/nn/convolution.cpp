// CONV_2D, DEPTHWISE_CONV_2D and TRANSPOSE_CONV. Images are NHWC, and filters OHWI.
#include <cstring>

#include "ops/nn/layer.h"
#include "ops/nn/window.h"
#include "support/limits.h"

namespace circleopt {
namespace {

// Rows in one product: few enough to stay in the cache, and enough to fill the product's register tiles.
int64_t tile_rows(int64_t row_size) {
  constexpr int64_t kTileElements = 1 << 14, kRowMultiple = 24;
  return kRowMultiple * std::max<int64_t>(kTileElements / kRowMultiple / row_size, 1);
}

// Copies `count` runs of `length` elements. Runs are short, so it moves pieces of a fixed size, of which the last
// overlaps the one before it: a call of memcpy would take longer than the copy.
template <class T, int64_t kPiece = 32 / sizeof(T)>
void copy_runs(const T* from, int64_t from_step, int64_t count, int64_t length, T* to, int64_t to_step) {
  if constexpr (kPiece > 1) {
    if (length < kPiece) return copy_runs<T, kPiece / 2>(from, from_step, count, length, to, to_step);
  }
  for (int64_t run = 0; run < count; ++run) {
    const T* source = from + run * from_step;
    T* target = to + run * to_step;
    for (int64_t i = 0; i + kPiece < length; i += kPiece) std::memcpy(target + i, source + i, kPiece * sizeof(T));
    std::memcpy(target + length - kPiece, source + length - kPiece, kPiece * sizeof(T));
  }
}

// How a filter slides over an image.
struct Sliding {
  Sliding(const Op& op, const Shape& image, const Shape& filter)
      : y(padding_of(op), image[1], filter[1], op.int_option("stride_h"), dilation(op, "dilation_h_factor")),
        x(padding_of(op), image[2], filter[2], op.int_option("stride_w"), dilation(op, "dilation_w_factor")) {}

  static int64_t dilation(const Op& op, std::string_view name) {
    return op.code == OpCode::TRANSPOSE_CONV ? 1 : op.int_option(name);
  }

  // How many places of a line, from this one on, differ only by a stride: those where the filter lies wholly inside.
  int64_t alike_from(int64_t place) const {
    const Window::Taps columns = x.at(place);
    if (columns.count() < x.size) return 1;
    const int64_t room = x.input - 1 - (columns.origin + (x.size - 1) * x.dilation);
    return std::min(room / x.stride + 1, x.output - place);
  }

  Window y, x;
};

void check_image_and_filter(const Value& image, const Value& filter) {
  check_rank(image, 4, "input");
  check_rank(filter, 4, "filter");
  check(filter.count() != 0, "the filter of shape ", filter.shape, " is empty");
}

void set_convolved_shape(Call& call, int64_t channels) {
  if (call.has(2)) check_size(call.in(2), channels, "bias");
  const Sliding sliding(call.op, call.in(0).shape, call.in(1).shape);
  call.set(0, {call.in(0).shape[0], sliding.y.output, sliding.x.output, channels});
}

LayerSpec convolution_spec(const Call& call, size_t input) {
  LayerSpec spec{.input = input, .activation = call.op.activation()};
  if (is_hybrid(call.in(input), call.in(1))) spec.rounding = Rounding::kAsymmetric;
  spec.rounded_together = element_count(call.in(input).shape, 1);
  return spec;
}

void conv_shape(Call& call) {
  const Value &input = call.in(0), &filter = call.in(1);
  check_image_and_filter(input, filter);
  const int64_t channels = input.shape[3], per_group = filter.shape[3], outputs = filter.shape[0];
  if (channels >= 0 && per_group >= 0 && outputs >= 0) {
    check(channels > 0 && channels % per_group == 0 && outputs % (channels / per_group) == 0, "an input with ",
          channels, " channels does not fit a filter of shape ", filter.shape);
  }
  set_convolved_shape(call, outputs);
}

struct Convolution : Sliding {
  explicit Convolution(const Call& call)
      : Sliding(call.op, call.in(0).shape, call.in(1).shape),
        spec(convolution_spec(call, 0)),
        channels(call.in(0).shape[3]),
        per_group(call.in(1).shape[3]) {
    const Value& filter = call.in(1);
    const int64_t groups = channels / per_group;
    spec.layout = {filter.shape[0] / groups, element_count(filter.shape, 1), groups};
    if (spec.rounding != Rounding::kNone &&
        filter.quantization()) {  // LiteRT's rounding depends on the filter's scales
      const std::vector<float>& scales = filter.quantization()->scale;
      if (std::equal(scales.begin() + 1, scales.end(), scales.begin())) spec.rounding = Rounding::kSymmetric;
    }
  }

  // Copies what the filter covers at `pixels` places of one line into a row each. The places have the same taps inside
  // the image, and `image` points at the first channel of a group.
  template <class T>
  void gather_patches(const T* image, Window::Taps rows, Window::Taps columns, int64_t pixels, T* patches) const {
    const int64_t depth = spec.layout.depth, step = x.stride * channels;
    if (rows.count() < y.size || columns.count() < x.size) std::fill_n(patches, pixels * depth, T{});
    const int64_t together = x.dilation == 1 && per_group == channels ? columns.count() : 1;
    for (int64_t row = rows.first; row < rows.end; ++row) {
      const int64_t line = (rows.origin + row * y.dilation) * x.input + columns.origin;
      for (int64_t column = columns.first; column < columns.end; column += together) {
        copy_runs(image + (line + column * x.dilation) * channels, step, pixels, together * per_group,
                  patches + (row * x.size + column) * per_group, depth);
      }
    }
  }

  template <class Layer>
  void accumulate(const Call& call, Layer& layer, typename Layer::Sum* sums) const {
    const auto* input = layer.rounded(call, layer.input(call));
    layer.prepare_weights(call);
    const Shape& shape = call.out().shape;
    const int64_t depth = spec.layout.depth, pixels = element_count(shape, 0, 3), outputs = shape[3];
    const bool pointwise = depth == per_group && y.stride == 1 && x.stride == 1;
    const int64_t tile = std::min(pixels, tile_rows(depth));
    auto* patches = pointwise ? nullptr : call.scratch<typename Layer::Element>(tile * depth + simd::kIntegerSlack);
    for (int64_t group = 0; group < spec.layout.matrices; ++group) {
      const auto* image = input + group * per_group;
      auto* group_sums = sums + group * spec.layout.outputs;
      if (pointwise) {
        layer.multiply(group, image, pixels, channels, group_sums, outputs);
        continue;
      }
      int64_t done = 0, gathered = 0;
      for (int64_t line = 0; line < shape[0] * y.output; ++line) {
        const Window::Taps rows = y.at(line % y.output);
        const auto* sample = image + line / y.output * y.input * x.input * channels;
        for (int64_t column = 0; column < x.output;) {
          const int64_t run = std::min(alike_from(column), tile - gathered);
          gather_patches(sample, rows, x.at(column), run, patches + gathered * depth);
          column += run;
          gathered += run;
          if (gathered < tile && done + gathered < pixels) continue;
          poll_interrupt();
          layer.multiply(group, patches, gathered, depth, group_sums + done * outputs, outputs);
          done += gathered;
          gathered = 0;
        }
      }
    }
  }

  LayerSpec spec;
  int64_t channels, per_group;
};

// The option depth_multiplier is wrong in files in use, so the shapes decide, as in LiteRT.
void depthwise_shape(Call& call) {
  const Value &input = call.in(0), &filter = call.in(1);
  check_image_and_filter(input, filter);
  const int64_t channels = input.shape[3], outputs = filter.shape[3];
  check(dims_fit(filter.shape[0], 1) && channels != 0 && (channels < 0 || outputs < 0 || outputs % channels == 0),
        "an input with ", channels, " channels does not fit a depthwise filter of shape ", filter.shape);
  set_convolved_shape(call, outputs);
}

struct Depthwise : Sliding {
  explicit Depthwise(const Call& call)
      : Sliding(call.op, call.in(0).shape, call.in(1).shape), spec(convolution_spec(call, 0)) {
    spec.channel_axis = 3;
  }

  template <class Layer>
  void accumulate(const Call& call, Layer& layer, typename Layer::Sum* sums) const {
    const auto* input = layer.rounded(call, layer.input(call));
    const auto* filter = layer.flat_weights(call);
    const int64_t outputs = call.out().shape[3], copies = outputs / call.in(0).shape[3];
    if (copies > 1) {  // with each channel repeated, the inner loop is the same for every multiplier
      const int64_t count = call.in(0).count();
      auto* repeated = call.scratch<typename Layer::Element>(element_count({count, copies}) + simd::kIntegerSlack);
      for (int64_t i = 0; i < count; ++i) std::fill_n(repeated + i * copies, copies, input[i]);
      input = repeated;
    }
    simd::Tap* taps = call.scratch<simd::Tap>(y.size * x.size);
    for (int64_t line = 0; line < call.out().shape[0] * y.output; ++line) {
      poll_interrupt();
      const Window::Taps rows = y.at(line % y.output);
      const int64_t top = line / y.output * y.input + rows.origin;
      for (int64_t place = 0; place < x.output;) {
        const Window::Taps columns = x.at(place);
        const int64_t pixels = alike_from(place);
        int64_t count = 0;
        for (int64_t row = rows.first; row < rows.end; ++row) {
          const int64_t left = (top + row * y.dilation) * x.input + columns.origin;
          for (int64_t column = columns.first; column < columns.end; ++column)
            taps[count++] = {(left + column * x.dilation) * outputs, (row * x.size + column) * outputs};
        }
        layer.depthwise({taps, count, pixels, x.stride * outputs, outputs}, input, filter, sums);
        place += pixels;
        sums += pixels * outputs;
      }
    }
  }

  LayerSpec spec;
};

// The operands are the output's shape, the filter, the input and the bias.
void transpose_conv_shape(Call& call) {
  const Value &filter = call.in(1), &input = call.in(2);
  check_image_and_filter(input, filter);
  check(dims_fit(input.shape[3], filter.shape[3]), "an input with ", input.shape[3],
        " channels does not fit a filter of shape ", filter.shape);
  if (call.has(3)) check_size(call.in(3), filter.shape[0], "bias");
  Shape shape = call.dims(0);
  check(shape.size() == 4, "the output shape must have 4 elements, not ", shape.size());
  for (int64_t dim : shape) check(dim >= 0 || !call.in(0).has_data, "the output shape holds the dimension ", dim);
  check(dims_fit(shape[0], input.shape[0]) && dims_fit(shape[3], filter.shape[0]), "the output shape ", shape,
        " does not fit an input of shape ", input.shape, " and a filter of shape ", filter.shape);
  element_count(shape);
  Sliding(call.op, shape, filter.shape);
  if (shape[0] < 0) shape[0] = input.shape[0];
  if (shape[3] < 0) shape[3] = filter.shape[0];
  call.set(0, std::move(shape), input.type);
}

// The filter slides over the output, whose size decides the padding: so a smaller one crops the result.
struct TransposeConvolution : Sliding {
  explicit TransposeConvolution(const Call& call)
      : Sliding(call.op, call.out().shape, call.in(1).shape), spec(convolution_spec(call, 2)) {
    spec.bias = 3;
    spec.layout = {element_count(call.in(1).shape, 0, 3), call.in(1).shape[3]};
  }

  // Adds what one input pixel gives, [channels, filter rows, filter columns], to the pixels that it reaches.
  template <class Sum>
  void scatter(const Sum* terms, Window::Taps rows, Window::Taps columns, int64_t channels, Sum* image) const {
    const int64_t area = y.size * x.size;
    for (int64_t row = rows.first; row < rows.end; ++row) {
      for (int64_t column = columns.first; column < columns.end; ++column) {
        Sum* pixel = image + ((rows.origin + row) * x.input + columns.origin + column) * channels;
        for (int64_t i = 0; i < channels; ++i) pixel[i] += terms[i * area + row * x.size + column];
      }
    }
  }

  template <class Layer>
  void accumulate(const Call& call, Layer& layer, typename Layer::Sum* sums) const {
    const auto* input = layer.rounded(call, layer.input(call));
    layer.prepare_weights(call);
    const Shape& shape = call.in(2).shape;
    const int64_t height = shape[1], width = shape[2], pixels = element_count(shape, 0, 3);
    const int64_t depth = spec.layout.depth, spread = spec.layout.outputs, channels = call.out().shape[3];
    const int64_t tile = std::min(pixels, tile_rows(spread));
    auto* terms = call.scratch<typename Layer::Sum>(tile * spread);
    std::fill_n(sums, call.out().count(), 0);
    for (int64_t first = 0; first < pixels; first += tile) {
      poll_interrupt();
      const int64_t count = std::min(tile, pixels - first);
      layer.multiply(0, input + first * depth, count, depth, terms, spread);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t line = (first + i) / width;
        scatter(terms + i * spread, y.at(line % height), x.at((first + i) % width), channels,
                sums + line / height * y.input * x.input * channels);
      }
    }
  }

  LayerSpec spec;
};

const RegisterOps kOps = {
    {OpCode::CONV_2D, {conv_shape, run_layer<Convolution>}},
    {OpCode::DEPTHWISE_CONV_2D, {depthwise_shape, run_layer<Depthwise>}},
    {OpCode::TRANSPOSE_CONV, {transpose_conv_shape, run_layer<TransposeConvolution>}},
};

}  // namespace
}  // namespace circleopt
