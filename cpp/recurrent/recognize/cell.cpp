#include "recurrent/recognize/cell.h"

#include <algorithm>
#include "support/decline.h"

namespace circleopt {
namespace {

constexpr char kNotGatedMix[] = "its new state is not z * state + (1 - z) * candidate";

bool is(const Region& region, OpCode code) {
  const Op* op = region.tensor->producer();
  return op && op->is_checked && op->code == code;
}

Region argument(const Region& activation) { return activation.on(activation.tensor->producer()->input(0)); }

// What computes a value that we could not look through, in a user's words.
std::string describe(const Region& region) {
  const Op* op = region.tensor->producer();
  if (!op) return quote(region.tensor->name);
  if (op->activation() != Activation::NONE) return text(op->activation());
  if ((op->code == OpCode::FULLY_CONNECTED || op->code == OpCode::BATCH_MATMUL) && op->input(1)) {
    const Tensor* weights = op->input(1);
    if (weights->producer() && weights->producer()->code == OpCode::DEQUANTIZE && weights->producer()->input(0))
      weights = weights->producer()->input(0);
    if (weights->type != TensorType::FLOAT32) return text("a product with ", weights->type, " weights");
    if (!weights->is_constant()) return "a product whose weights are not constant";
  }
  return op->name();
}

Floats negated(Floats values) {
  for (float& value : values) value = -value;
  return values;
}

// The sum of the terms on one source.
struct Linear {
  Region source;
  Matrix weights;
  Floats bias;
};

std::vector<Linear> by_source(const AffineMap& affine, std::string_view role) {
  std::vector<Linear> sums;
  for (const Term& term : affine.terms) {
    if (!term.weights)
      decline(role, " is not a product of float weights with the input and the state: it holds ",
              describe(term.source));
    Linear next{term.source, term.weights->scaled(term.scale), term.bias};
    for (size_t i = 0; i < next.bias.size(); ++i) next.bias[i] *= term.scale[i];
    const auto same =
        std::find_if(sums.begin(), sums.end(), [&](const Linear& sum) { return sum.source == term.source; });
    if (same == sums.end()) {
      sums.push_back(std::move(next));
      continue;
    }
    Floats values;
    for (int64_t row = 0; row < next.weights.rows; ++row) {
      same->bias[row] += next.bias[row];
      for (int64_t k = 0; k < next.weights.columns; ++k)
        values.push_back(same->weights.at(row, k) + next.weights.at(row, k));
    }
    same->weights = Matrix::of(std::move(values), next.weights.rows, next.weights.columns);
  }
  return sums;
}

Floats plus(Floats a, const Floats& b) {
  for (size_t i = 0; i < a.size(); ++i) a[i] += b[i];
  return a;
}

// Reads the gates of one cell, which must all see the same input and the same state.
class GateReader {
 public:
  GateReader(Follower& follower, Tensor* state) : follower_(follower), state_(state) {}

  Region input;

  Gate linear(const AffineMap& affine, std::string_view role, bool sees_state) {
    Gate gate;
    gate.state_bias.assign(affine.constant.size(), 0);
    for (Linear& part : by_source(affine, role)) {
      if (state_ && part.source == Region::whole(state_)) {
        gate.state_weights = part.weights;
        gate.state_bias = std::move(part.bias);
        continue;
      }
      if (!input.tensor) input = part.source;
      if (part.source != input)
        decline(role, " depends on more than one input and the state: on ", describe(part.source));
      gate.input_weights = part.weights;
      gate.input_bias = plus(part.bias, affine.constant);
    }
    require(gate.input_weights.rows, role, " does not depend on the input");
    require(gate.state_weights.has_value() == sees_state, role,
            sees_state ? " does not depend on the state" : " sees the state past the reset gate");
    return gate;
  }

  // `complemented`: the cell uses 1 - sigmoid(a), which is sigmoid(-a).
  Gate sigmoid(const Region& gate, std::string_view role, bool complemented = false) {
    if (!is(gate, OpCode::LOGISTIC))
      decline(role, "'s activation is ", describe(gate), ", and the fused operator has a sigmoid");
    AffineMap affine = follower_.follow(argument(gate));
    if (complemented) affine.multiply(Floats(gate.width, -1));
    return linear(affine, role, state_ != nullptr);
  }

 private:
  Follower& follower_;
  Tensor* state_;
};

// The argument of a GRU's tanh: input_part + reset * state_part.
struct Candidate {
  AffineMap input_part;
  std::optional<Region> reset;
  AffineMap state_part;
};

Candidate split_candidate(Follower& follower, const Region& tanh) {
  Candidate candidate{follower.follow(argument(tanh)), std::nullopt, {{}, Floats(tanh.width, 0)}};
  std::vector<Term>& terms = candidate.input_part.terms;
  for (auto term = terms.begin(); term != terms.end(); ++term) {
    if (term->weights) {
      require(!follower.as_product(term->source) || terms.size() == 1,
              "the reset gate is applied before the recurrent product (reset_after=False), and Circle's GRU applies it "
              "after");
      continue;
    }
    if (is(term->source, OpCode::LOGISTIC)) {
      candidate.reset = term->source;
      candidate.state_part.constant = term->scale;
    } else if (const auto product = follower.as_product(term->source)) {
      AffineMap gate = follower.follow(product->first), gated = follower.follow(product->second);
      if (!gate.as_plain_region() || (gated.as_plain_region() && is(*gated.as_plain_region(), OpCode::LOGISTIC)))
        std::swap(gate, gated);
      require(gate.as_plain_region(), "the reset gate is not a sigmoid");
      candidate.reset = *gate.as_plain_region();
      candidate.state_part = std::move(gated);
      candidate.state_part.multiply(term->scale);
    } else {
      continue;
    }
    terms.erase(term);
    break;
  }
  return candidate;
}

// The factor by which `factor` alone is multiplied.
std::optional<size_t> partner_of(const Polynomial& polynomial, size_t factor) {
  for (const auto& monomial : polynomial)
    if (const auto& pair = monomial.first; pair.size() == 2 && (pair[0] == factor) != (pair[1] == factor))
      return pair[0] == factor ? pair[1] : pair[0];
  return std::nullopt;
}

Polynomial polynomial(std::initializer_list<std::pair<std::vector<size_t>, Floats>> monomials) {
  Polynomial out;
  for (auto monomial : monomials) {
    std::sort(monomial.first.begin(), monomial.first.end());
    if (monomial.second != Floats(monomial.second.size(), 0)) out.insert(monomial);
  }
  return out;
}

GruCell read_gates(Follower& follower, Tensor* next, Tensor* state, const Region& tanh, Candidate candidate) {
  constexpr size_t n = 0, h = 1;
  std::vector<Region> factors = {tanh, state ? Region::whole(state) : Region()};
  const Polynomial mix = follower.expand(Region::whole(next), factors);
  const std::optional<size_t> partner = partner_of(mix, n);
  require(partner && *partner != h && next->shape.back() == tanh.width, kNotGatedMix);
  const size_t z = *partner;
  const Floats one(tanh.width, 1), minus_one(tanh.width, -1);

  GruCell cell{.state = state};
  const bool complemented = !mix.contains({n});
  const auto folded = mix.find(complemented ? std::vector<size_t>() : std::vector{z});
  if (!state) cell.folded_state = folded == mix.end() ? Floats(tanh.width, 0) : folded->second;
  const Floats& h0 = cell.folded_state;
  const Polynomial expected = state ? (complemented ? polynomial({{{h}, one}, {{z, h}, minus_one}, {{z, n}, one}})
                                                    : polynomial({{{z, h}, one}, {{n}, one}, {{z, n}, minus_one}}))
                                    : (complemented ? polynomial({{{}, h0}, {{z}, negated(h0)}, {{z, n}, one}})
                                                    : polynomial({{{z}, h0}, {{n}, one}, {{z, n}, minus_one}}));
  require(mix == expected, kNotGatedMix);

  GateReader reader(follower, state);
  cell.update = reader.sigmoid(factors[z], "the update gate", complemented);
  if (candidate.reset) cell.reset = reader.sigmoid(*candidate.reset, "the reset gate");
  cell.candidate = reader.linear(candidate.input_part, "the candidate", /*sees_state=*/false);
  cell.candidate.state_bias = candidate.state_part.constant;
  if (state) {
    const std::vector<Linear> gated = by_source(candidate.state_part, "what the reset gate multiplies");
    require(cell.reset && gated.size() == 1 && gated[0].source == Region::whole(state),
            "the reset gate does not multiply a product with the state alone");
    cell.candidate.state_weights = gated[0].weights;
    cell.candidate.state_bias = plus(cell.candidate.state_bias, gated[0].bias);
  } else {
    require(candidate.state_part.terms.empty(), "the reset gate does not multiply a product with the state alone");
  }
  cell.input = reader.input;
  return cell;
}

}  // namespace

Floats Gate::bias() const { return plus(input_bias, state_bias); }

GruCell read_gru(Follower& follower, Tensor* next, Tensor* state) {
  if (state->type != TensorType::FLOAT32) decline("its state is ", state->type, ", and Circle's GRU is FLOAT32");
  require(state->rank() && same_rows(*state, *next), "its state changes its shape from step to step");
  follower.restart(state);
  std::vector<Region> factors = {Region::whole(state)};
  const Polynomial mix = follower.expand(Region::whole(next), factors);
  if (mix.size() == 1 && mix.begin()->first.size() == 1)
    decline("its new state is the result of ", describe(factors[mix.begin()->first[0]]),
            ", and a GRU's is a gated mix");
  const std::optional<size_t> z = partner_of(mix, 0);
  require(z && factors.size() == 3, kNotGatedMix);
  if (!is(factors[*z], OpCode::LOGISTIC))
    decline("the update gate's activation is ", describe(factors[*z]), ", and Circle's GRU has a sigmoid");
  const Region tanh = factors[3 - *z];
  if (!is(tanh, OpCode::TANH)) decline("the candidate's activation is ", describe(tanh), ", and Circle's GRU has tanh");
  return read_gates(follower, next, state, tanh, split_candidate(follower, tanh));
}

GruCell read_gru_around(Follower& follower, Tensor* next, const Op& tanh) {
  require(next->rank() && tanh.output()->rank() && next->type == TensorType::FLOAT32, kNotGatedMix);
  const Region region = Region::whole(tanh.output());
  follower.restart();
  const auto gated = by_source(split_candidate(follower, region).state_part, "what the reset gate multiplies");
  Tensor* state = gated.empty() ? nullptr : gated[0].source.tensor;
  require(!state || (state->rank() && state->shape.back() == region.width), "its state is not as wide as its result");
  follower.restart(state);
  return read_gates(follower, next, state, region, split_candidate(follower, region));
}

LstmCell read_lstm(Follower& follower, Tensor* next_output, Tensor* output, Tensor* next_cell, Tensor* cell) {
  for (const Tensor* state : {output, cell, next_output, next_cell})
    require(state->type == TensorType::FLOAT32 && state->rank() && same_rows(*state, *cell),
            "its two states are not FLOAT32 of one shape");
  follower.restart(output);
  std::vector<Region> factors = {Region::whole(cell)};
  // The product of a sigmoid and something else, in that order.
  const auto gated = [&](const std::vector<size_t>& pair) {
    return is(factors[pair[1]], OpCode::LOGISTIC) ? std::pair(pair[1], pair[0]) : std::pair(pair[0], pair[1]);
  };
  const auto is_plain_pair = [&](const auto& monomial) {
    return monomial.first.size() == 2 && monomial.second == Floats(monomial.second.size(), 1);
  };

  const Polynomial memory = follower.expand(Region::whole(next_cell), factors);
  const std::optional<size_t> forget = partner_of(memory, 0);
  require(forget && memory.size() == 2 && std::all_of(memory.begin(), memory.end(), is_plain_pair) &&
              memory.rbegin()->first[0] != 0,
          "its new cell state is not forget * cell + input * candidate");
  const auto [in, candidate] = gated(memory.rbegin()->first);
  const Polynomial shown = follower.expand(Region::whole(next_output), factors);
  require(shown.size() == 1 && is_plain_pair(*shown.begin()),
          "its new output is not a gate times tanh of the cell state");
  const auto [out, squashed] = gated(shown.begin()->first);
  for (size_t activation : {candidate, squashed})
    if (!is(factors[activation], OpCode::TANH))
      decline("its activation is ", describe(factors[activation]), ", and the fused LSTM has tanh");
  require(follower.expand(argument(factors[squashed]), factors) == memory,
          "its output is not computed from the new cell state");

  GateReader reader(follower, output);
  LstmCell lstm;
  lstm.in = reader.sigmoid(factors[in], "the input gate");
  lstm.forget = reader.sigmoid(factors[*forget], "the forget gate");
  lstm.out = reader.sigmoid(factors[out], "the output gate");
  lstm.candidate = reader.linear(follower.follow(argument(factors[candidate])), "the candidate", /*sees_state=*/true);
  lstm.input = reader.input;
  return lstm;
}

}  // namespace circleopt
