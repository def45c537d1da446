// Compares two steps, as same_layer.h shows. A folded GRU's state is a coefficient of its mix. That of any other cell
// shows only in its biases, so it is solved for, and then checked like a GRU's:
//
//   the first step's bias d, and the next one's U and b    =>    the h0 for which U h0 = d - b
#include "recurrent/recognize/same_layer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/recurrent/layer.h"
#include "support/limits.h"

namespace circleopt {
namespace {

using Doubles = std::vector<double>;

// A larger solution would cancel digits in U h0, and is not a state that training gave.
constexpr double kMaxSolvedState = 16;
constexpr int kMaxIterations = 200;

// `folded` is `bias + weights * state`, up to the rounding of a converter's float arithmetic. An empty state is zeros.
bool folds_to(const Floats& folded, const Floats& bias, const Matrix& weights, const Floats& state) {
  for (size_t row = 0; row < folded.size(); ++row) {
    double sum = bias[row];
    double magnitude = std::fabs(sum);
    for (size_t k = 0; k < state.size(); ++k) {
      const double term = double{weights.at(row, k)} * state[k];
      sum += term;
      magnitude += std::fabs(term);
    }
    if (!(std::fabs(sum - folded[row]) <= 1e-6 * std::max(magnitude, 1.0))) return false;
  }
  return true;
}

// U v, or with `is_transposed` its transpose times v, where U is the recurrent weights of `gates`, one below the other.
Doubles multiply(const std::vector<const Gate*>& gates, const Doubles& v, bool is_transposed) {
  const int64_t units = gates[0]->state_weights->rows;
  Doubles result(is_transposed ? units : units * gates.size());
  for (int64_t row = 0; row < units * std::ssize(gates); ++row) {
    const Matrix& weights = *gates[row / units]->state_weights;
    for (int64_t column = 0; column < units; ++column)
      result[is_transposed ? column : row] += weights.at(row % units, column) * v[is_transposed ? row : column];
  }
  return result;
}

double squared_norm(const Doubles& v) { return std::inner_product(v.begin(), v.end(), v.begin(), 0.0); }

// The least-squares solution of U h = residual, by conjugate gradients (CGLS).
Doubles least_squares(const std::vector<const Gate*>& gates, Doubles residual) {
  Doubles direction = multiply(gates, residual, /*is_transposed=*/true);
  Doubles solution(direction.size());
  double gradient_norm = squared_norm(direction);
  const double good_enough = gradient_norm * 1e-20;
  for (int iteration = 0; iteration < kMaxIterations && gradient_norm > good_enough; ++iteration) {
    poll_interrupt();
    const Doubles image = multiply(gates, direction, /*is_transposed=*/false);
    const double step = gradient_norm / squared_norm(image);
    for (size_t i = 0; i < solution.size(); ++i) solution[i] += step * direction[i];
    for (size_t i = 0; i < residual.size(); ++i) residual[i] -= step * image[i];
    const Doubles gradient = multiply(gates, residual, /*is_transposed=*/true);
    const double ratio = squared_norm(gradient) / gradient_norm;
    gradient_norm *= ratio;
    for (size_t i = 0; i < direction.size(); ++i) direction[i] = gradient[i] + ratio * direction[i];
  }
  return solution;
}

std::optional<Floats> solve_for_state(const Cell& first, const Cell& next) {
  std::vector<const Gate*> gates;
  Doubles differences;
  for (size_t i = 0; i < next.gates.size(); ++i) {
    if (!first.gates[i]) continue;
    gates.push_back(&*next.gates[i]);
    const Floats folded = first.gates[i]->bias();
    const Floats bias = next.gates[i]->bias();
    for (size_t row = 0; row < bias.size(); ++row) differences.push_back(double{folded[row]} - bias[row]);
  }
  const Doubles state = least_squares(gates, std::move(differences));
  const auto is_plausible = [](double value) { return std::fabs(value) <= kMaxSolvedState; };
  if (!std::all_of(state.begin(), state.end(), is_plausible)) return std::nullopt;
  return Floats(state.begin(), state.end());
}

bool have_same_weights(const Cell& first, const Cell& next) {
  for (size_t i = 0; i < next.gates.size(); ++i) {
    if (!first.gates[i]) continue;
    const Gate& a = *first.gates[i];
    const Gate& b = *next.gates[i];
    if (a.input_weights != b.input_weights || (a.state_weights && *a.state_weights != *b.state_weights)) return false;
  }
  return true;
}

bool have_same_biases(const Cell& first, const Cell& next, const Floats& state) {
  const bool has_two_biases = next.descriptor.kind == CO_CELL_GRU && next.descriptor.reset_after;
  for (size_t i = 0; i < next.gates.size(); ++i) {
    if (!first.gates[i]) continue;
    const Gate& a = *first.gates[i];
    const Gate& b = *next.gates[i];
    const Matrix& weights = *b.state_weights;
    const bool are_same =
        has_two_biases && i == kGruCandidate
            ? folds_to(a.input_bias, b.input_bias, weights, {}) && folds_to(a.state_bias, b.state_bias, weights, state)
            : folds_to(a.bias(), b.bias(), weights, state);
    if (!are_same) return false;
  }
  return true;
}

}  // namespace

std::optional<Floats> match_steps(const Cell& first, const Cell& next) {
  co_recurrent_cell descriptor = first.descriptor;
  const bool is_gru = descriptor.kind == CO_CELL_GRU;
  // A chain's first step takes the gates of its second, and is then compared as any other step.
  const bool is_folded = !first.gates.back()->state_weights;
  std::optional<Floats> state =
      is_folded && !all_are(first.skeleton.folded_hidden, 0) ? first.skeleton.folded_hidden : Floats();
  // A reset gate that multiplied zeros is gone, wherever it was.
  if (is_gru && !first.gates[kGruReset] && state->empty()) descriptor.reset_after = next.descriptor.reset_after;
  if (is_gru && !descriptor.reset_after && !state->empty()) return std::nullopt;
  if (!same_step(descriptor, next.descriptor) || !have_same_weights(first, next)) return std::nullopt;
  if (have_same_biases(first, next, *state)) return state;
  state = is_folded && !is_gru ? solve_for_state(first, next) : std::nullopt;
  return state && have_same_biases(first, next, *state) ? state : std::nullopt;
}

}  // namespace circleopt
