// Matches each cell's polynomial (polynomial.h), as skeleton.h describes.
//
//   f, c -> MUL -+
//                +-> ADD -> c' -> TANH, o -> MUL -> h'    =>    an LSTM with c' = f c + i g and h' = o * tanh(c')
//   i, g -> MUL -+
#include "recurrent/recognize/skeleton.h"

#include <algorithm>

#include "recurrent/recognize/activation.h"
#include "recurrent/recognize/polynomial.h"

namespace circleopt {
namespace {

constexpr size_t kState = 0;  // its index among the factors
constexpr int64_t kMaxUnits = 1 << 16;

// The one product of two factors of which neither is the state.
std::optional<Monomial> product_of_gates(const Polynomial& polynomial) {
  for (const auto& [monomial, coefficient] : polynomial)
    if (monomial.size() == 2 && monomial[0] != kState && monomial[0] != monomial[1]) return monomial;
  return std::nullopt;
}

Floats coefficient_of(const Polynomial& polynomial, const Monomial& monomial, size_t width) {
  const auto found = polynomial.find(monomial);
  return found == polynomial.end() ? Floats(width, 0) : found->second;
}

bool is_gru_mix(const Polynomial& mix, size_t z, size_t n, Skeleton& gru) {
  const size_t width = gru.next_hidden.width;
  const Floats one(width, 1);
  const Floats minus_one(width, -1);
  gru.is_complemented = !mix.contains({n});
  // The state is `factor * coefficient`, whether it is a tensor or a constant.
  const bool is_folded = !gru.hidden.tensor;
  if (is_folded) gru.folded_hidden = coefficient_of(mix, gru.is_complemented ? Monomial() : Monomial{z}, width);
  const Floats& coefficient = is_folded ? gru.folded_hidden : one;
  const Monomial h = is_folded ? Monomial() : Monomial{kState};
  const Monomial zh = is_folded ? Monomial{z} : Monomial{kState, z};
  if (gru.is_complemented)
    return mix == polynomial_of({{h, coefficient}, {zh, times(coefficient, minus_one)}, {{z, n}, one}});
  return mix == polynomial_of({{zh, coefficient}, {{n}, one}, {{z, n}, minus_one}});
}

// What an LSTM's output activation is applied to, even if that is an activation which no layer has.
Region before_output_activation(AffineTracer& tracer, const Region& region) {
  if (const std::optional<Activated> activated = as_activation(tracer, region)) {
    const AffineMap argument = activated->with_gain(tracer.as_scaled_source(activated->argument));
    return argument.as_plain_region() ? *argument.as_plain_region() : region;
  }
  const std::optional<Clamp> clamp = as_clamp(tracer, region);
  if (clamp) return clamp->low == -clamp->high ? region : clamp->argument;
  const Op* op = region.op();
  const bool is_unary = op && op->inputs().size() == 1 && same_rows(*op->input(0), *region.tensor);
  return is_unary ? origin_of(region.on(op->input(0))) : region;
}

bool is_lstm_mix(AffineTracer& tracer, const Region& output_gate, Skeleton& lstm) {
  lstm.next_memory = before_output_activation(tracer, lstm.activated_memory);
  const std::optional<Clamp> clamp = as_clamp(tracer, lstm.next_memory);
  const bool is_clipped = clamp && clamp->low == -clamp->high;
  lstm.cell_clip = is_clipped ? clamp->high : 0;

  std::vector<Region> factors = {lstm.memory};
  const std::optional<Polynomial> mix = expand(tracer, is_clipped ? clamp->argument : lstm.next_memory, factors);
  const std::optional<Monomial> admitted = mix ? product_of_gates(*mix) : std::nullopt;
  if (!admitted || !all_are(mix->at(*admitted), 1) || mix->size() > 2) return false;
  lstm.gates = {factors[admitted->front()], Region(), factors[admitted->back()], output_gate};
  if (!lstm.memory.tensor) lstm.folded_memory.assign(output_gate.width, 0);
  for (const auto& [kept, coefficient] : *mix) {
    if (kept == *admitted) continue;
    const bool is_forget_term =
        lstm.memory.tensor ? kept.size() == 2 && kept[0] == kState && all_are(coefficient, 1) : kept.size() == 1;
    if (!is_forget_term || kept.back() == kState) return false;
    lstm.gates[1] = factors[kept.back()];
    if (!lstm.memory.tensor) lstm.folded_memory = coefficient;
  }
  return lstm.gates[1].tensor || !lstm.memory.tensor;
}

}  // namespace

bool can_be_state(const Region& region) {
  return region.tensor->type == TensorType::FLOAT32 && region.tensor->rank() > 0 && region.width > 0 &&
         region.width <= kMaxUnits;
}

std::optional<Skeleton> match_simple(AffineTracer& tracer, const Region& next_hidden) {
  if (!can_be_state(next_hidden)) return std::nullopt;
  tracer.restart();
  // Products of values are what gated cells are made of.
  for (const Term& term : tracer.trace(next_hidden).terms)
    if (tracer.as_product(term.source)) return std::nullopt;
  // Nor is a tensor that is put together from several an activation.
  if (const Op* op = next_hidden.op();
      op && (op->code == OpCode::CONCATENATION || op->code == OpCode::DYNAMIC_UPDATE_SLICE))
    return std::nullopt;
  return Skeleton{.kind = CO_CELL_SIMPLE, .next_hidden = next_hidden, .gates = {next_hidden}};
}

std::optional<Skeleton> match_gru(AffineTracer& tracer, const Region& next_hidden, const Region& hidden) {
  if (!can_be_state(next_hidden)) return std::nullopt;
  tracer.restart({hidden});
  std::vector<Region> factors = {hidden};
  const std::optional<Polynomial> mix = expand(tracer, next_hidden, factors);
  std::optional<Monomial> pair = mix ? product_of_gates(*mix) : std::nullopt;
  if (!pair) return std::nullopt;
  // A folded step from zeros can be just z * n, and then only its activation tells which is z.
  const std::optional<Activated> first = as_activation(tracer, factors[pair->front()]);
  if (!first || !is_sigmoid_like(first->function)) std::swap(pair->front(), pair->back());
  Skeleton gru = {.kind = CO_CELL_GRU, .hidden = hidden, .next_hidden = next_hidden};
  for (size_t side : {0, 1}) {
    const size_t z = (*pair)[side];
    const size_t n = (*pair)[1 - side];
    gru.gates = {factors[z], factors[n]};
    if (is_gru_mix(*mix, z, n, gru)) return gru;
  }
  return std::nullopt;
}

std::optional<Skeleton> match_lstm(AffineTracer& tracer, const Region& next_hidden, const Region& memory) {
  if (!can_be_state(next_hidden)) return std::nullopt;
  tracer.restart({memory});
  const auto product = tracer.as_product(next_hidden);
  if (!product) return std::nullopt;
  Skeleton lstm = {.kind = CO_CELL_LSTM, .memory = memory, .next_hidden = next_hidden};
  for (const auto& [gate, activated] : {*product, std::pair(product->second, product->first)}) {
    lstm.activated_memory = activated;
    if (is_lstm_mix(tracer, gate, lstm)) return lstm;
  }
  return std::nullopt;
}

}  // namespace circleopt
