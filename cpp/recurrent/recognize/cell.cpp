// Reads the gates of a cell, as cell.h shows. Only a GRU's candidate is more than an activation of an affine map:
//
//   tanh(W x + r * (U h))    =>    the reset gate r comes after the matmul
//   tanh(W x + U (r * h))    =>    it comes before
#include "recurrent/recognize/cell.h"

#include <algorithm>

#include "ops/recurrent/layer.h"
#include "recurrent/recognize/activation.h"
#include "support/decline.h"

namespace circleopt {
namespace {

// weights * source + bias.
struct Linear {
  Region source;
  Matrix weights;
  Floats bias;
};

// A gate before its activation.
struct Preactivation {
  co_activation function;
  AffineMap map;
};

// The two halves of `source`, if it is a concatenation of two values along the columns.
std::vector<Region> halves_of(const Region& source) {
  const Op* op = source.op();
  if (!op || op->code != OpCode::CONCATENATION || op->inputs().size() != 2) return {};
  const int64_t cut = op->input(0)->shape.back();
  if (source.begin != 0 || cut <= 0 || cut >= source.width) return {};
  const auto left = look_through_layout({source.tensor, 0, cut, source.rows});
  const auto right = look_through_layout({source.tensor, cut, source.width - cut, source.rows});
  return left && right ? std::vector{origin_of(*left), origin_of(*right)} : std::vector<Region>();
}

void accumulate(std::vector<Linear>& sums, Linear next) {
  const auto same =
      std::find_if(sums.begin(), sums.end(), [&](const Linear& sum) { return sum.source == next.source; });
  if (same == sums.end()) return sums.push_back(std::move(next));
  Floats values;
  for (int64_t row = 0; row < next.weights.rows; ++row)
    for (int64_t k = 0; k < next.weights.columns; ++k)
      values.push_back(same->weights.at(row, k) + next.weights.at(row, k));
  const double bytes_per_weight = same->weights.bytes_per_weight + next.weights.bytes_per_weight;
  same->weights = Matrix::of(std::move(values), next.weights.rows, next.weights.columns);
  same->weights.bytes_per_weight = bytes_per_weight;
  same->bias = plus(std::move(same->bias), next.bias);
}

std::optional<Preactivation> find_preactivation(AffineTracer& tracer, const Region& gate) {
  if (const std::optional<Activated> activated = as_activation(tracer, gate))
    return Preactivation{activated->function, activated->with_gain(tracer.trace(activated->argument))};
  AffineMap map = tracer.trace(gate);
  return map.has_matmul() ? std::optional(Preactivation{CO_ACT_LINEAR, std::move(map)}) : std::nullopt;
}

class CellReader {
 public:
  CellReader(AffineTracer& tracer, const Skeleton& skeleton)
      : tracer_(tracer), skeleton_(skeleton), cell_{standard_cell(skeleton.kind), skeleton} {}

  Cell read() {
    tracer_.restart({skeleton_.hidden, skeleton_.memory});
    if (skeleton_.kind == CO_CELL_SIMPLE) cell_.gates = {candidate(skeleton_.gates[0], "the cell")};
    if (skeleton_.kind == CO_CELL_GRU) read_gru();
    if (skeleton_.kind == CO_CELL_LSTM) read_lstm();
    cell_.descriptor.inputs = static_cast<int32_t>(cell_.input.width);
    cell_.descriptor.units = static_cast<int32_t>(skeleton_.next_hidden.width);
    return std::move(cell_);
  }

 private:
  bool has_state() const { return skeleton_.hidden.tensor != nullptr; }

  [[noreturn]] void decline_activation(const Region& gate, std::string_view role) {
    require(!is_nearly_activation(tracer_, gate), role,
            "'s activation is scaled to slightly more or less than 1, as a hard sigmoid is whose 1 / 6 is float16");
    if (const AffineMap sum = tracer_.trace(gate); tracer_.as_sum(gate) && !sum.terms.empty())
      decline(role, " is no activation of matmuls, but a sum or a multiple of ", describe(sum.terms[0].source));
    if (is_matmul(gate.op())) decline(role, " is ", describe(gate));
    decline(role, "'s activation ends in ", describe(gate), ", and is not tanh, sigmoid, ReLU, a hard sigmoid or none");
  }

  Preactivation preactivation(const Region& gate, std::string_view role) {
    std::optional<Preactivation> found = find_preactivation(tracer_, gate);
    if (!found) decline_activation(gate, role);
    return std::move(*found);
  }

  // The other factor, if `source` is the state times something.
  std::optional<Region> factor_of_state(const Region& source) {
    const auto product = has_state() ? tracer_.as_product(source) : std::nullopt;
    if (!product || (product->first == skeleton_.hidden) == (product->second == skeleton_.hidden)) return std::nullopt;
    return product->first == skeleton_.hidden ? product->second : product->first;
  }

  // The matmuls of `map`, summed by source. One of [x, h] becomes one of x and one of h.
  std::vector<Linear> matmuls(const AffineMap& map, std::string_view role) {
    const auto holds_state = [&](const Region& half) { return half == skeleton_.hidden || factor_of_state(half); };
    std::vector<Linear> sums;
    for (const Term& term : map.terms) {
      if (!term.weights) decline(role, " is more than a sum of matmuls: it holds ", describe(term.source));
      const Matrix weights = term.weights->scaled(term.scale);
      Floats bias = times(term.bias, term.scale);
      std::vector<Region> sources = halves_of(term.source);
      if (std::none_of(sources.begin(), sources.end(), holds_state)) sources = {term.source};
      int64_t column = 0;
      for (const Region& source : sources) {
        accumulate(sums, {source, weights.block(0, weights.rows, column, source.width), bias});
        column += source.width;
        bias.assign(bias.size(), 0);
      }
    }
    return sums;
  }

  // `state` is what the gate's recurrent matmul reads. If that has no tensor, the gate must have no such matmul.
  Gate gate_of(std::vector<Linear> parts, const Floats& constant, const Region& state, std::string_view role) {
    Gate gate = {.input_weights = {}, .state_bias = Floats(constant.size(), 0)};
    for (Linear& part : parts) {
      if (part.source == state) {
        gate.state_weights = std::move(part.weights);
        gate.state_bias = std::move(part.bias);
        continue;
      }
      require(part.source != skeleton_.hidden, role, " sees the state past the reset gate");
      require(part.source != skeleton_.memory, role, " sees the cell state");
      if (!cell_.input.tensor) cell_.input = part.source;
      if (part.source != cell_.input)
        decline(role, " reads more than the state and one input: both ", describe(cell_.input), " and ",
                describe(part.source));
      gate.input_weights = std::move(part.weights);
      gate.input_bias = plus(std::move(part.bias), constant);
    }
    require(gate.input_weights.rows, role, " does not depend on the input");
    require(gate.state_weights || !state.tensor, role, " does not depend on the state");
    return gate;
  }

  Gate gate_of(const AffineMap& map, std::string_view role) {
    for (const Term& term : map.terms)
      require(term.weights || term.source != skeleton_.memory, role, " sees the cell state through a peephole");
    return gate_of(matmuls(map, role), map.constant, skeleton_.hidden, role);
  }

  Gate candidate(const Region& value, std::string_view role) {
    const Preactivation found = preactivation(value, role);
    cell_.descriptor.candidate_activation = found.function;
    return gate_of(found.map, role);
  }

  Gate gate(const Preactivation& found, std::string_view role) {
    require(!gate_function_ || *gate_function_ == found.function,
            "its gates have different activations: ", name_of(gate_function_.value_or(found.function)), " and ",
            name_of(found.function));
    gate_function_ = cell_.descriptor.gate_activation = found.function;
    return gate_of(found.map, role);
  }

  Gate gate(const Region& value, std::string_view role) { return gate(preactivation(value, role), role); }

  void read_lstm() {
    std::vector<Region> values = skeleton_.gates;
    cell_.gates.resize(values.size());
    cell_.gates[3] = gate(values[3], "the output gate");
    if (values[1].tensor) cell_.gates[1] = gate(values[1], "the forget gate");
    // Of the two factors, the input gate is the one with the activation of the other gates.
    const std::optional<Preactivation> first = find_preactivation(tracer_, values[0]);
    if (!first || first->function != gate_function_) std::swap(values[0], values[2]);
    cell_.gates[0] = gate(values[0], "the input gate");
    cell_.gates[2] = candidate(values[2], "the candidate");

    cell_.descriptor.cell_clip = skeleton_.cell_clip;
    cell_.descriptor.output_activation = CO_ACT_LINEAR;
    if (skeleton_.activated_memory == skeleton_.next_memory) return;
    const std::optional<Activated> output = as_activation(tracer_, skeleton_.activated_memory);
    if (!output) decline_activation(skeleton_.activated_memory, "the output");
    cell_.descriptor.output_activation = output->function;
  }

  void read_gru() {
    Preactivation update = preactivation(skeleton_.gates[0], "the update gate");
    if (skeleton_.is_complemented) {
      require(is_sigmoid_like(update.function), "its update gate weighs the candidate, not the state, and 1 - ",
              name_of(update.function), " is no activation");
      update.map.multiply(Floats(update.map.constant.size(), -1));
    }
    cell_.gates = {gate(update, "the update gate"), std::nullopt, std::nullopt};

    Preactivation found = preactivation(skeleton_.gates[1], "the candidate");
    cell_.descriptor.candidate_activation = found.function;
    std::vector<Term>& terms = found.map.terms;
    const auto is_gated = [&](const Term& term) {
      return !term.weights && (has_state() ? tracer_.as_product(term.source).has_value()
                                           : as_scaled_activation(tracer_, term.source).has_value());
    };
    const auto gated = std::find_if(terms.begin(), terms.end(), is_gated);
    cell_.descriptor.reset_after = gated != terms.end();
    if (gated == terms.end()) return read_reset_before(found.map);
    const Term term = *gated;
    terms.erase(gated);
    return has_state() ? read_reset_after(found.map, term) : read_folded_reset(found.map, term);
  }

  void read_reset_before(const AffineMap& map) {
    std::vector<Linear> parts = matmuls(map, "the candidate");
    Region reset_state;
    for (const Linear& part : parts) {
      const std::optional<Region> reset = factor_of_state(part.source);
      if (!reset) continue;
      reset_state = part.source;
      cell_.gates[kGruReset] = gate(*reset, "the reset gate");
    }
    require(reset_state.tensor || !has_state(), "its candidate has no reset gate");
    cell_.gates[kGruCandidate] = gate_of(std::move(parts), map.constant, reset_state, "the candidate");
  }

  // The candidate is `rest + gated`, and `gated` the product of the reset gate and a matmul of the state.
  void read_reset_after(const AffineMap& rest, const Term& gated) {
    const auto reads_only_state = [&](const AffineMap& map) {
      const auto on_state = [&](const Term& term) { return term.weights && term.source == skeleton_.hidden; };
      return !map.terms.empty() && std::all_of(map.terms.begin(), map.terms.end(), on_state);
    };
    auto [reset, other] = *tracer_.as_product(gated.source);
    if (!reads_only_state(tracer_.trace(other))) std::swap(reset, other);
    AffineMap recurrent = tracer_.trace(other);
    require(reads_only_state(recurrent), "the reset gate does not multiply a matmul of the state alone");
    recurrent.multiply(gated.scale);
    cell_.gates[kGruReset] = gate(reset, "the reset gate");
    Gate candidate = gate_of(matmuls(rest, "the candidate"), rest.constant, Region(), "the candidate");
    Linear part = matmuls(recurrent, "the candidate")[0];
    candidate.state_weights = std::move(part.weights);
    candidate.state_bias = plus(std::move(part.bias), recurrent.constant);
    cell_.gates[kGruCandidate] = std::move(candidate);
  }

  // The same, where the matmul of the state has become the scale of `gated`.
  void read_folded_reset(const AffineMap& rest, const Term& gated) {
    const Activated reset = *as_scaled_activation(tracer_, gated.source);
    const size_t units = gated.scale.size();
    cell_.gates[kGruReset] = gate({reset.function, reset.with_gain(tracer_.trace(reset.argument))}, "the reset gate");
    const Floats constant = plus(times(gated.scale, Floats(units, reset.low)), rest.constant);
    Gate candidate = gate_of(matmuls(rest, "the candidate"), constant, Region(), "the candidate");
    candidate.state_bias = times(gated.scale, Floats(units, reset.range));
    cell_.gates[kGruCandidate] = std::move(candidate);
  }

  AffineTracer& tracer_;
  const Skeleton& skeleton_;
  Cell cell_;
  std::optional<co_activation> gate_function_;
};

}  // namespace

bool Cell::is_complete() const {
  return std::all_of(gates.begin(), gates.end(), [](const auto& gate) { return gate && gate->state_weights; });
}

std::vector<Matrix> Cell::input_weights() const {
  std::vector<Matrix> blocks;
  for (const std::optional<Gate>& gate : gates) blocks.push_back(gate->input_weights);
  return blocks;
}

std::vector<Matrix> Cell::state_weights() const {
  std::vector<Matrix> blocks;
  for (const std::optional<Gate>& gate : gates) blocks.push_back(*gate->state_weights);
  return blocks;
}

Cell read_cell(AffineTracer& tracer, const Skeleton& skeleton) { return CellReader(tracer, skeleton).read(); }

std::vector<Region> possible_hidden_states(AffineTracer& tracer, const Skeleton& skeleton) {
  tracer.restart({skeleton.memory});
  const std::optional<Preactivation> gate = find_preactivation(tracer, skeleton.gates.back());
  if (!gate) return {};
  std::vector<Region> found;
  for (const Term& term : gate->map.terms) {
    if (!term.weights) continue;
    std::vector<Region> sources = gate->map.terms.size() == 1 ? halves_of(term.source) : std::vector{term.source};
    for (Region& source : sources)
      if (source.width == skeleton.next_hidden.width) found.push_back(std::move(source));
  }
  return found;
}

}  // namespace circleopt
