// Forces every variant of the tuned kernels against the reference twin. The exit status is 0 if all agree.
// Usage: simd_check [--no-fork] [VARIANT ...]. The variants named must be among those checked.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <limits>
#include <string>
#include <vector>

#include "host/engine.h"

namespace {

using circleopt::simd::Engine;
using Floats = std::vector<float>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

uint32_t below(uint32_t count) {
  static uint64_t seed = 1;
  seed = seed * 6364136223846793005 + 1442695040888963407;
  return static_cast<uint32_t>(seed >> 33) % count;
}

template <class T>
T one_of(std::initializer_list<T> choices) {
  return choices.begin()[below(choices.size())];
}

Floats noise(int64_t count, float bound) {
  Floats values(count);
  for (float& value : values) value = (static_cast<float>(below(1 << 24)) / (1 << 23) - 1) * bound;
  return values;
}

std::string label(std::string kind, std::initializer_list<int64_t> sizes) {
  for (int64_t size : sizes) kind.append(" ").append(std::to_string(size));
  return kind;
}

// How many elements differ by more than the bound, which is relative above 1.
size_t count_beyond(float bound, const Floats& got, const Floats& expected) {
  size_t count = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    const float a = got[i], b = expected[i];
    const bool is_close = std::isfinite(b) && std::abs(a - b) <= bound * std::max(1.0f, std::abs(b));
    count += !(a == b || (std::isnan(a) && std::isnan(b)) || is_close);
  }
  return count;
}

struct ProductCase {
  int64_t rows, outputs, depth;
  bool plain = (rows + outputs + depth) % 2 == 0;  // The others are transposed.
  int64_t x_stride = depth + 3, y_stride = outputs + 2;
  Floats weights = noise(outputs * depth, 1 / std::sqrt(depth + 1.0f));
  Floats x = noise(rows * x_stride, 1);

  std::string name() const { return label("product of rows, outputs, depth", {rows, outputs, depth}); }

  bool agree(const Floats& got, const Floats& expected) const { return count_beyond(5e-6f, got, expected) == 0; }

  Floats run(Engine& engine) const {
    Floats y(rows * y_stride, 77);  // The gaps between the rows must stay as they are.
    const circleopt::simd::Matrix matrix(engine, weights.data(), outputs, depth, plain ? depth : 1,
                                         plain ? 1 : outputs);
    matrix.multiply(x.data(), rows, x_stride, y.data(), y_stride);
    return y;
  }
};

struct Weights {
  Weights(co_weight_type type, int64_t rows, int64_t depth) : type(type), depth(depth), bias(noise(rows, 1)) {
    const float bound = 1.5f / std::sqrt(depth + 1.0f);
    floats = noise(rows * depth, bound);
    for (float value : floats) {
      const uint32_t bits = std::bit_cast<uint32_t>(value * 0x1p-112f);  // Aligns the exponent with a float16's.
      halves.push_back(static_cast<uint16_t>((bits >> 16 & 0x8000) | (bits >> 13 & 0x7FFF)));
      bytes.push_back(static_cast<int8_t>(std::floor(value / bound * 128)));
    }
    scales = noise(one_of({int64_t{1}, rows}), bound / 512);
    for (float& scale : scales) scale += bound / 128;
  }

  co_simd_weights gates(const co_recurrent_cell& cell, bool has_bias) const {
    const void* data[] = {floats.data(), halves.data(), bytes.data()};
    return co_simd_split_gates(&cell, depth, type, data[type], has_bias ? bias.data() : nullptr, scales.data(),
                               std::ssize(scales));
  }

  co_weight_type type;
  int64_t depth;
  Floats bias, floats, scales;
  std::vector<uint16_t> halves;
  std::vector<int8_t> bytes;
};

constexpr std::initializer_list<co_weight_type> kTypes = {CO_WEIGHTS_FLOAT32, CO_WEIGHTS_FLOAT16, CO_WEIGHTS_INT8};

co_recurrent_cell standard(co_cell_kind kind, int32_t inputs, int32_t units) {
  return {kind, inputs, units, CO_ACT_SIGMOID, CO_ACT_TANH, CO_ACT_TANH, true, 0, false, true, CO_MASK_NONE};
}

// With a random direction, layout and mask, and often with other activations.
co_recurrent_cell varied(co_cell_kind kind, int32_t inputs, int32_t units) {
  co_recurrent_cell cell = standard(kind, inputs, units);
  if (below(2)) {
    cell.gate_activation = one_of({CO_ACT_SIGMOID, CO_ACT_HARD_SIGMOID_KERAS2, CO_ACT_HARD_SIGMOID_KERAS3});
    cell.candidate_activation = static_cast<co_activation>(below(6));
    cell.output_activation = static_cast<co_activation>(below(6));
  }
  cell.reset_after = below(3) > 0;
  cell.cell_clip = one_of({0.0f, 0.7f});
  cell.backward = below(2);
  cell.time_major = below(2);
  cell.mask = static_cast<co_mask_mode>(below(3));
  return cell;
}

struct LayerCase {
  co_recurrent_cell cell;
  int64_t steps, batch;
  co_weight_type input_type = CO_WEIGHTS_FLOAT32, recurrent_type = input_type;
  bool has_sequence = below(4) > 0, has_bias = below(4) > 0, has_state = below(4) > 0, broadcast = below(4) == 0;
  bool asymmetric = below(2);
  Weights input{input_type, co_cell_gates(cell.kind) * cell.units, cell.inputs};
  Weights recurrent{recurrent_type, co_cell_gates(cell.kind) * cell.units, cell.units};
  Floats x = noise(steps * batch * cell.inputs, 1);
  Floats hidden = noise((broadcast ? 1 : batch) * cell.units, 1), cell_state = noise(std::ssize(hidden), 1);
  Floats mask_noise = noise(steps * batch, 1);

  std::string name() const {
    return label("layer of kind, steps, batch, inputs, units, types, mask",
                 {cell.kind, steps, batch, cell.inputs, cell.units, input_type, recurrent_type, cell.mask});
  }

  // A state that differs in its last bit may be rounded to the next of 255 levels, and its row then drifts.
  bool agree(const Floats& got, const Floats& expected) const {
    const bool rounds_results = recurrent_type == CO_WEIGHTS_INT8 && (steps > 1 || !cell.reset_after);
    return count_beyond(rounds_results ? 1e-2f : 1e-5f, got, expected) == 0;
  }

  // The sequence, and then the final states.
  Floats run(Engine& engine) const {
    const int64_t size = batch * cell.units;
    Floats y((steps + 2) * size, 77);
    std::vector<uint8_t> mask;
    for (float value : mask_noise) mask.push_back(value > -0.3f);
    const co_simd_layer_source source = {cell, input.gates(cell, has_bias), recurrent.gates(cell, has_bias),
                                         asymmetric};
    const circleopt::simd::Layer layer(engine.kernels(), source);
    engine.run(layer.packed(), {steps,
                                batch,
                                x.data(),
                                mask.data(),
                                has_sequence ? y.data() : nullptr,
                                {has_state ? hidden.data() : nullptr, broadcast, y.data() + steps * size},
                                {has_state ? cell_state.data() : nullptr, broadcast, y.data() + (steps + 1) * size}});
    return y;
  }
};

class Checker {
 public:
  Checker() {
    for (const std::string& variant : circleopt::simd::available_variants()) {
      if (variant == reference_.variant()) continue;
      for (int threads : {1, 3}) engines_.push_back(std::make_unique<Engine>(variant, threads));
    }
  }

  template <typename Case>
  void check(const Case& c) {
    const Floats expected = c.run(reference_);
    for (const auto& engine : engines_) {
      expect(c.agree(c.run(*engine), expected), engine->variant() + ": " + c.name());
    }
  }

  void expect(bool holds, const std::string& what) {
    ++checks;
    if (holds) return;
    ++failures;
    std::printf("FAILED %s\n", what.c_str());
  }

  int checks = 0, failures = 0;

 private:
  Engine reference_{"reference"};
  std::vector<std::unique_ptr<Engine>> engines_;
};

void check_products(Checker& checker) {
  for (int64_t rows : {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 19}) {
    for (int64_t outputs : {0, 1, 3, 4, 7, 8, 15, 16, 17, 24, 32, 37, 48, 64, 95, 111, 144, 192, 209, 401}) {
      for (int64_t depth : {0, 1, 2, 13}) checker.check(ProductCase{rows, outputs, depth});
    }
  }
  // Large enough for several blocks, and for threads to cut by rows and by outputs.
  checker.check(ProductCase{1001, 17, 144});
  checker.check(ProductCase{21, 403, 200});
  for (int64_t rows : {9, 10}) {
    ProductCase poisoned{rows, 21, 5};
    poisoned.x[1] = kNaN;
    poisoned.x[poisoned.x_stride] = kInfinity;
    checker.check(poisoned);
  }
}

void check_sizes(Checker& checker, co_cell_kind kind) {
  for (int32_t units : {1, 3, 4, 8, 15, 16, 17, 32, 37, 64, 81}) {
    for (int64_t batch : {0, 1, 1, 2, 3, 5, 7, 8, 11}) {
      for (int64_t steps : {0, 1, 5}) {
        const int32_t inputs = one_of({1, 3, 13, 16, 22});
        checker.check(LayerCase{varied(kind, inputs, units), steps, batch, one_of(kTypes), one_of(kTypes)});
      }
    }
  }
  for (co_weight_type type : kTypes) {
    // Several chunks of steps, several blocks of rows, and enough work for threads.
    checker.check(LayerCase{varied(kind, 3, 5), 700, 1, type});
    checker.check(LayerCase{varied(kind, 90, 40), 140, 1, type});
    checker.check(LayerCase{varied(kind, 13, 37), 35, 4, type});
    checker.check(LayerCase{varied(kind, 7, 33), 9, 71, type});
    // One row, with weights that outgrow the first-level cache.
    for (int32_t units : {64, 96, 113, 131, 150}) {
      checker.check(LayerCase{varied(kind, 5, units), one_of({4, 9, 10}), 1, type});
    }
  }
  // One row whose gates fit in the registers. With few inputs, each step projects its own.
  for (int32_t units = 2; units <= 80; units += 3) {
    checker.check(LayerCase{varied(kind, one_of({1, 6, 9, 150}), units), one_of({3, 6}), 1});
  }
  // Triangles, with an even and an odd number of vectors for every width, and a last vector that is not full.
  for (int32_t units : {96, 100, 104, 108, 122, 128}) checker.check(LayerCase{standard(kind, 2, units), 131, 1});
  checker.check(LayerCase{standard(kind, 2, 100), 5, 33});  // The last block has one row.
}

void check_extremes(Checker& checker, co_cell_kind kind) {
  for (co_weight_type type : kTypes) {
    for (float value : {kNaN, kInfinity, -kInfinity, 1e30f, -1e4f, 200.0f}) {
      LayerCase extreme{standard(kind, 4, 19), 5, 3, type};
      extreme.x[2 * 3 * 4 + 4] = value;  // One row of the batch, from the third step on.
      checker.check(extreme);
    }
    LayerCase poisoned{standard(kind, 4, 19), 2, 2, type};
    poisoned.hidden[3] = kNaN;
    checker.check(poisoned);
    checker.check(LayerCase{standard(kind, 4, 19), 2, 2, type});  // The scratch memory now holds NaN.
  }

  // The largest products of bytes, which a careless dot product saturates.
  for (int8_t weight : {-128, 127}) {
    for (float value : {-1.0f, 1.0f}) {
      LayerCase largest{standard(kind, 22, 5), 1, 2, CO_WEIGHTS_INT8};
      largest.asymmetric = true;
      largest.input.bytes.assign(largest.input.bytes.size(), weight);
      largest.x.assign(largest.x.size(), value / 8);
      checker.check(largest);
    }
  }

  // Each activation over its whole range: the weights pass x to one gate, and to nothing else.
  for (int gate = 0; gate < co_cell_gates(kind); ++gate) {
    LayerCase sweep{standard(kind, 1, 1), 1, 2001};
    sweep.input.floats.assign(co_cell_gates(kind), 0);
    sweep.input.floats[gate] = 1;
    for (int i = 0; i < sweep.batch; ++i) sweep.x[i] = std::pow((i - 1000) / 200.0f, 3.0f);
    checker.check(sweep);
  }
}

// A child inherits an engine without its workers. It must be able to use that engine, and to destroy it.
void check_fork(Checker& checker) {
  const LayerCase c{standard(CO_CELL_GRU, 32, 64), 20, 16};
  auto engine = std::make_unique<Engine>("", 2);
  const Floats expected = c.run(*engine);
  for (bool use : {false, true}) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const bool right = !use || c.agree(c.run(*engine), expected);
      engine.reset();
      _exit(right ? 0 : 1);
    }
    int status = -1;
    checker.expect(child > 0 && waitpid(child, &status, 0) == child && status == 0, "an engine after a fork");
  }
}

}  // namespace

int main(int argc, char** argv) {
  Checker checker;
  const std::vector<std::string> variants = circleopt::simd::available_variants();
  const bool may_fork = argc < 2 || std::string(argv[1]) != "--no-fork";
  for (int i = may_fork ? 1 : 2; i < argc; ++i) {
    checker.expect(std::count(variants.begin(), variants.end(), argv[i]) == 1, std::string("no variant ") + argv[i]);
  }
  check_products(checker);
  for (co_cell_kind kind : {CO_CELL_SIMPLE, CO_CELL_GRU, CO_CELL_LSTM}) {
    check_sizes(checker, kind);
    check_extremes(checker, kind);
  }
  if (may_fork) check_fork(checker);
  for (const std::string& variant : variants) std::printf("%s ", variant.c_str());
  std::printf("- %d checks, %d failed\n", checker.checks, checker.failures);
  return checker.failures == 0 ? 0 : 1;
}
