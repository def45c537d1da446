// Nothing but independent multiply-adds on registers: the most that one core can do. measure.py compiles it.
using Floats = float __attribute__((vector_size(LANES * sizeof(float))));

// Gives the number of floating-point operations that it did.
extern "C" double multiply_add(long rounds, float factor, float* result) {
  constexpr int kChains = REGISTERS - 4;
  Floats sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = Floats{} + factor * static_cast<float>(i);
  // `factor` is tiny, so that the sums never become subnormal.
  for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 32
    for (int i = 0; i < kChains; ++i) sums[i] -= sums[i] * factor;
  }
  Floats total{};
  for (const Floats& sum : sums) total += sum;
  for (int lane = 0; lane < LANES; ++lane) *result += total[lane];
  return 2.0 * LANES * kChains * static_cast<double>(rounds);
}
