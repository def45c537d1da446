// Forces every variant of the tuned kernels against the reference twin. The exit status is 0 if all agree.
// Usage: simd_check [--no-fork] [VARIANT ...]. The variants named must be among those checked.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <string>
#include <vector>

#include "simd/kernels.h"

namespace {

using circleopt::simd::Engine;
using Floats = std::vector<float>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

Floats noise(int64_t count, float bound) {
  static uint32_t seed = 1;
  Floats values(count);
  for (float& value : values) {
    seed = seed * 1664525 + 1013904223;
    value = (static_cast<float>(seed >> 8) / (1 << 23) - 1) * bound;
  }
  return values;
}

std::string label(std::string kind, std::initializer_list<int64_t> sizes) {
  for (int64_t size : sizes) kind.append(" ").append(std::to_string(size));
  return kind;
}

struct ProductCase {
  int64_t rows, outputs, depth;
  bool plain = (rows + outputs + depth) % 2 == 0;  // The others are transposed.
  int64_t x_stride = depth + 3, y_stride = outputs + 2;
  Floats weights = noise(outputs * depth, 1 / std::sqrt(depth + 1.0f));
  Floats x = noise(rows * x_stride, 1);

  std::string name() const { return label("product of rows, outputs, depth", {rows, outputs, depth}); }

  Floats run(Engine& engine) const {
    Floats y(rows * y_stride, 77);  // The gaps between the rows must stay as they are.
    const circleopt::simd::Matrix matrix(engine, weights.data(), outputs, depth, plain ? depth : 1,
                                         plain ? 1 : outputs);
    matrix.multiply(x.data(), rows, x_stride, y.data(), y_stride);
    return y;
  }
};

struct GruCase {
  int64_t steps, batch, inputs, units;
  bool sequences = true;
  bool biased = true;
  Floats input_weights = noise(3 * units * inputs, 2 / std::sqrt(inputs + 1.0f));
  Floats recurrent_weights = noise(3 * units * units, 2 / std::sqrt(units + 1.0f));
  Floats input_bias = noise(3 * units, 1), recurrent_bias = noise(3 * units, 1);
  Floats x = noise(steps * batch * inputs, 1), state = noise(batch * units, 1);

  std::string name() const { return label("GRU of steps, batch, inputs, units", {steps, batch, inputs, units}); }

  Floats run(Engine& engine) const {
    Floats y((sequences ? steps : 1) * batch * units, 77);
    circleopt::simd::Gru gru(engine, inputs, units, input_weights.data(), biased ? input_bias.data() : nullptr,
                             recurrent_weights.data(), biased ? recurrent_bias.data() : nullptr);
    gru.run(x.data(), steps, batch, state.data(), sequences, y.data());
    return y;
  }
};

bool agree(const Floats& got, const Floats& expected) {
  return std::equal(got.begin(), got.end(), expected.begin(), expected.end(), [](float a, float b) {
    return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= 5e-6f;
  });
}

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
    for (const auto& engine : engines_) expect(agree(c.run(*engine), expected), engine->variant() + ": " + c.name());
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

void check_grus(Checker& checker) {
  for (int64_t units : {0, 1, 3, 4, 8, 15, 16, 17, 37, 64, 81}) {
    for (int64_t batch : {0, 1, 2, 3, 5, 8, 11}) {
      for (int64_t steps : {0, 1, 4}) {
        checker.check(GruCase{steps, batch, 13, units});
        checker.check(GruCase{steps, batch, steps, units, false, false});
      }
    }
  }
  // Several chunks of steps, several blocks of rows, and enough work for threads.
  checker.check(GruCase{700, 1, 3, 5});
  checker.check(GruCase{140, 1, 90, 40});
  checker.check(GruCase{131, 4, 13, 37});
  checker.check(GruCase{9, 71, 7, 33});
  checker.check(GruCase{9, 71, 7, 33, false});

  for (float value : {kNaN, kInfinity, -kInfinity, 1e30f, -1e4f, 200.0f}) {
    GruCase extreme{5, 3, 4, 19};
    extreme.x[2 * 3 * 4 + 4] = value;  // One row of the batch, from the third step on.
    checker.check(extreme);
  }
  GruCase poisoned{2, 2, 4, 19};
  poisoned.state[3] = kNaN;
  checker.check(poisoned);
  checker.check(GruCase{2, 2, 4, 19});  // The engines' scratch memory now holds NaN, which must not show.

  // Each activation over its whole range: the weights pass x to one gate, and to nothing else.
  for (int gate = 0; gate < 3; ++gate) {
    GruCase sweep{1, 4001, 1, 1};
    sweep.input_weights.assign(3, 0);
    sweep.input_weights[gate] = 1;
    for (int i = 0; i < sweep.batch; ++i) sweep.x[i] = std::pow((i - 2000) / 400.0f, 3.0f);
    checker.check(sweep);
  }
}

// A child inherits an engine without its workers. It must be able to use that engine, and to destroy it.
void check_fork(Checker& checker) {
  const GruCase c{20, 16, 32, 64};
  auto engine = std::make_unique<Engine>("", 2);
  const Floats expected = c.run(*engine);
  for (bool use : {false, true}) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);
      const bool right = !use || agree(c.run(*engine), expected);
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
  check_grus(checker);
  if (may_fork) check_fork(checker);
  for (const std::string& variant : variants) std::printf("%s ", variant.c_str());
  std::printf("- %d checks, %d failed\n", checker.checks, checker.failures);
  return checker.failures == 0 ? 0 : 1;
}
