#include "chef/fillers.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "chef/numbers.h"
#include "ir/constants.h"
#include "support/limits.h"

namespace circleopt::recipe {
namespace {

constexpr size_t kPollEvery = 1 << 16;

// SplitMix64 and Box-Muller, since the standard library's distributions differ from one library to the next.
class Gaussian {
 public:
  Gaussian(uint64_t seed, std::string_view stream) : state_(seed) {
    for (unsigned char c : stream) state_ = next() ^ c;
  }

  double draw() {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  uint64_t next() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
  }
  double uniform() { return static_cast<double>((next() >> 11) + 1) * 0x1p-53; }  // never 0

  uint64_t state_;
};

// How many elements the buffer holds, or kUnknown.
int64_t stored_count(const TensorInfo& tensor) {
  if (!tensor.sparsity) {
    const StoredShape stored = tensor.shape_to_store();
    return element_count({stored.shape.begin(), stored.shape.end()});
  }
  Shape levels;
  for (const Sparsity::Dimension& level : tensor.sparsity->dimensions) {
    if (level.format != DimensionType::DENSE) levels.clear();
    levels.push_back(level.format == DimensionType::DENSE ? level.dense_size : std::ssize(level.indices.values));
  }
  return element_count(levels);
}

void reserve_bytes(int64_t count, int64_t bits_each, FillerState& state) {
  const double bytes = std::ceil(static_cast<double>(count) * static_cast<double>(bits_each) / 8);
  check(bytes <= static_cast<double>(limits().tensor_bytes), "the data takes ", bytes,
        " bytes, and the limit `tensor_bytes` is ", limits().tensor_bytes);
  state.bytes_made += static_cast<int64_t>(bytes);
  check(state.bytes_made <= limits().memory_bytes, "the constants so far take ", state.bytes_made,
        " bytes, and the limit `memory_bytes` is ", limits().memory_bytes);
}

Bytes fill_strings(bool constant, const std::vector<Token>& arguments, int64_t count, FillerState& state) {
  const std::string padding = constant ? arguments[0].word() : "";
  reserve_bytes(count, 8 * (sizeof padding + 4 + 2 * padding.size()), state);
  std::vector<std::string> strings(count, padding);
  for (size_t i = 0; !constant && i < arguments.size(); ++i) strings[i] = arguments[i].word();
  return encode_strings(strings);
}

// TFLite's symmetric INT8 weights stop at -127, and LiteRT's kernels give wrong products for -128.
double min_random_value(const TensorInfo& tensor) {
  if (tensor.type != TensorType::INT8 || !tensor.is_quantized()) return -HUGE_VAL;
  const std::vector<int64_t>& zeros = tensor.quantization->zero_point;
  return std::all_of(zeros.begin(), zeros.end(), [](int64_t zero) { return zero == 0; }) ? -127 : -HUGE_VAL;
}

Bytes fill(const Node& filler, const std::string& tag, const TensorInfo& tensor, Gaussian random, FillerState& state) {
  const std::vector<Token> arguments = filler.values("arg");
  if (tag == "bytes") {
    std::string bytes;
    for (const Token& argument : arguments) bytes += argument.string();
    return Bytes::copy(bytes);
  }
  const auto format = NumberFormat::of(tensor.type);
  const bool constant = tag == "constant", gaussian = tag == "gaussian";
  check(format || (tensor.type == TensorType::STRING && !gaussian), "the filler '", tag, "' cannot make ", tensor.type);
  const int64_t elements = stored_count(tensor);
  check(elements >= 0, "a filler needs a shape without unknown dimensions");
  const size_t count = elements * (format ? format->per_element : 1);
  if (constant) {
    check(!arguments.empty(), "the filler 'constant' needs one arg");
    if (std::any_of(arguments.begin(), arguments.end(), [&](Token other) { return other.raw != arguments[0].raw; }))
      state.warnings.push_back({arguments[1].raw.data(), "'constant' uses its first arg only; is 'explicit' meant?"});
  } else if (gaussian) {
    check(arguments.size() == 2, "the filler 'gaussian' needs two args, the mean and the standard deviation");
  } else if (arguments.size() > count) {
    mistake(arguments[count].raw, "there are ", arguments.size(), " values, and ", tensor.sparsity ? "the sparse " : "",
            tensor.type, " ", tensor.shape, " holds ", count);
  }
  if (!format) return fill_strings(constant, arguments, elements, state);

  const auto number = [&](size_t i) {
    return blame(arguments[i].raw, [&] { return format->parse(arguments[i].word()); });
  };
  const double mean = gaussian ? arguments[0].real() : 0, deviation = gaussian ? arguments[1].real() : 0;
  check(std::isfinite(mean + deviation) && deviation >= 0, "the mean must be finite, and the deviation 0 or more");
  const double minimum = min_random_value(tensor);
  const uint64_t repeated = constant ? number(0) : 0;
  reserve_bytes(count, format->bits, state);
  std::vector<uint8_t> data(format->bytes_for(count));
  for (size_t i = 0; i < (constant || gaussian ? count : arguments.size()); ++i) {
    if (i % kPollEvery == 0) poll_interrupt();
    format->put(data.data(), i,
                constant   ? repeated
                : gaussian ? format->clip(std::max(minimum, mean + deviation * random.draw()))
                           : number(i));
  }
  return Bytes::adopt(std::move(data));
}

template <class Spell>
Filler explicit_filler(size_t count, Spell spell) {
  Filler filler{"explicit", "["};
  for (size_t i = 0; i < count; ++i) {
    if (i % kPollEvery == 0) poll_interrupt();
    filler.arguments.append(i ? ", " : "").append(spell(i));
  }
  filler.arguments += ']';
  return filler;
}

std::optional<Filler> describe_strings(const TensorInfo& tensor, size_t count) {
  // Offsets that overlap could decode to far more than the buffer holds.
  const std::string_view data = tensor.data.view();
  const size_t header = 4 * (count + 2);
  const NumberFormat words = *NumberFormat::of(TensorType::UINT32);
  const auto word = [&](size_t i) { return words.get(tensor.data.data(), i); };
  if (header > data.size() || word(0) != count || word(1) != header || word(count + 1) != data.size()) return {};
  for (size_t i = 1; i <= count; ++i)
    if (word(i) > word(i + 1)) return {};
  return explicit_filler(count,
                         [&](size_t i) { return string_literal(data.substr(word(i + 1), word(i + 2) - word(i + 1))); });
}

std::optional<Filler> similar_filler(const TensorInfo& tensor, const NumberFormat& format, size_t count) {
  double mean = 0, squares = 0;
  for (size_t i = 0; i < count; ++i) {
    const double value = format.value(format.get(tensor.data.data(), i)), step = value - mean;
    mean += step / static_cast<double>(i + 1);
    squares += step * (value - mean);
  }
  const auto center = static_cast<float>(mean),
             spread = static_cast<float>(std::sqrt(squares / static_cast<double>(count)));
  if (!std::isfinite(center) || !std::isfinite(spread)) return {};
  return Filler{"gaussian", text("[\"", format_float(center), "\", \"", format_float(spread), "\"]")};
}

std::optional<Filler> describe_numbers(const TensorInfo& tensor, const NumberFormat& format, size_t elements,
                                       std::optional<int64_t> gaussian_above) {
  const size_t count = elements * format.per_element, used_bits = count * format.bits % 8;
  const uint8_t* data = tensor.data.data();
  if (format.bytes_for(count) != tensor.data.size() || (used_bits && data[tensor.data.size() - 1] >> used_bits))
    return {};
  bool uniform = count > 1;
  for (size_t i = 0; i < count; ++i) {
    if (tensor.type == TensorType::BOOL && data[i] > 1) return {};
    uniform = uniform && format.get(data, i) == format.get(data, 0);
  }
  const auto spell = [&](size_t i) { return '"' + format.format(format.get(data, i)) + '"'; };
  if (uniform) return Filler{"constant", spell(0)};
  // Plain integers are indices and shapes, which random values would break.
  if (gaussian_above && static_cast<int64_t>(elements) > *gaussian_above &&
      (format.is_float() || tensor.is_quantized()))
    if (auto similar = similar_filler(tensor, format, count)) return similar;
  return explicit_filler(count, spell);
}

}  // namespace

Bytes read_filler(const Node& filler, const TensorInfo& tensor, std::string_view stream, FillerState& state) {
  filler.allow({"tag", "arg"});
  const Token token = filler.required("tag");
  const std::string tag = token.word();
  const std::vector<std::string> tags = {"constant", "explicit", "gaussian", "bytes"};
  if (std::find(tags.begin(), tags.end(), tag) == tags.end())
    mistake(token.raw, "there is no filler ", quote(tag), suggestion(tag, tags));
  return blame(filler.name, [&] { return fill(filler, tag, tensor, Gaussian(state.seed, stream), state); });
}

Filler describe_data(const TensorInfo& tensor, std::optional<int64_t> gaussian_above) {
  std::optional<Filler> filler;
  int64_t count = kUnknown;
  try {
    if (tensor.compression == CompressionType::NONE) count = stored_count(tensor);
  } catch (const Error&) {  // sizes that overflow describe no data, which then goes as bytes
  }
  if (count >= 0 && tensor.type == TensorType::STRING) filler = describe_strings(tensor, count);
  if (const auto format = NumberFormat::of(tensor.type); count >= 0 && format)
    filler = describe_numbers(tensor, *format, count, gaussian_above);
  return filler ? std::move(*filler) : Filler{"bytes", string_literal(tensor.data.view())};
}

}  // namespace circleopt::recipe
