// Finds the cells in a loop's body, by trying each carried operand as the state of each kind of cell.
//
//   WHILE(t, h1, h2, c2)    =>    a GRU on h1, and an LSTM on h2 and c2
//
// A converter may have moved the input's matmul out of the loop. A cell that cannot be read in the body alone is read
// again with that matmul:
//
//   x -> FULLY_CONNECTED(W) -> WHILE(GATHER -> ADD -> ...)    =>    a cell on x, with the weights W
#include <algorithm>

#include "recurrent/recognize/scan.h"

namespace circleopt {
namespace {

constexpr size_t kMaxCarried = 64;  // the search is quadratic in them

// A carried operand, in the body.
struct State {
  size_t operand;
  Region before;
  Region after;  // less its mask
  Tensor* mask = nullptr;
  bool is_claimed = false;
};

class CellFinder {
 public:
  CellFinder(const Loop& loop, std::string& reason) : loop_(loop), reason_(reason) {
    for (size_t i = 0; i < loop.roles().size(); ++i)
      if (loop.roles()[i].kind == Role::Kind::kCarried) add_state(i);
    require(!states_.empty() || !reason.empty(), "it carries no state from step to step");
    require(states_.size() <= kMaxCarried, "it carries ", states_.size(), " states");
  }

  std::vector<ScannedCell> find() {
    for (State& hidden : states_)
      for (State& memory : states_)
        if (&hidden != &memory && !hidden.is_claimed && !memory.is_claimed) try_lstm(hidden, memory);
    for (State& hidden : states_) {
      if (hidden.is_claimed) continue;
      std::optional<Skeleton> skeleton = match_gru(tracer_, hidden.after, hidden.before);
      if (!skeleton) skeleton = match_simple(tracer_, hidden.after);
      if (skeleton) add_cell(*skeleton, hidden, nullptr);
    }
    const auto is_claimed = [](const State& state) { return state.is_claimed; };
    if (!std::all_of(states_.begin(), states_.end(), is_claimed))
      note(
          "its new state is not a simple cell's f(W x + U h), a GRU's z * h + (1 - z) * n, or an LSTM's "
          "o * f(forget * c + i * g)");
    return std::move(cells_);
  }

 private:
  void note(std::string reason) {
    if (reason_.empty()) reason_ = std::move(reason);
  }

  void add_state(size_t operand) {
    Tensor* before = loop_.body().inputs()[operand];
    Tensor* after = loop_.roles()[operand].value;
    if (before->type != TensorType::FLOAT32) return note(text("it carries a state of ", before->type, ", not FLOAT32"));
    if (!before->rank() || before->shape.back() <= 0 || !same_rows(*before, *after))
      return note("its state changes its shape from step to step, or has no known number of units");
    State state = {operand, Region::whole(before), origin_of(Region::whole(after))};
    if (const std::optional<Masked> masked = as_masked(state.after)) {
      // What a masked step does not keep is an output, which Keras carries too.
      if (origin_of(Region::whole(masked->otherwise)) != state.before) return;
      state.after = masked->value;
      state.mask = masked->mask;
      if (before->has_one_use()) return;
    }
    states_.push_back(std::move(state));
  }

  void try_lstm(State& hidden, State& memory) {
    if (hidden.before.width != memory.before.width) return;
    const std::optional<Skeleton> skeleton = match_lstm(tracer_, hidden.after, memory.before);
    if (!skeleton) return;
    if (skeleton->next_memory != memory.after)
      return note("its output is not computed from the cell state that it keeps");
    if (hidden.mask != memory.mask) return note("its two states are not masked alike");
    add_cell(*skeleton, hidden, &memory);
  }

  void add_cell(Skeleton skeleton, State& hidden, State* memory) {
    skeleton.hidden = hidden.before;
    projection_.reset();
    std::optional<Cell> cell = try_reading(skeleton, /*is_last_try=*/false);
    if (!cell) {
      tracer_.look_elsewhere = [this](const Region& region) { return trace_projection(region); };
      cell = try_reading(skeleton, /*is_last_try=*/true);
      tracer_.look_elsewhere = nullptr;
    }
    if (!cell) return;
    if (&cell->input.tensor->graph() == &loop_.body()) projection_.reset();
    hidden.is_claimed = true;
    if (memory) memory->is_claimed = true;
    cells_.push_back({std::move(*cell), hidden.operand, memory ? std::optional(memory->operand) : std::nullopt,
                      hidden.mask, projection_});
  }

  std::optional<Cell> try_reading(const Skeleton& skeleton, bool is_last_try) {
    try {
      return read_cell(tracer_, skeleton);
    } catch (const Decline& why) {
      if (is_last_try) note(why.what());
      return std::nullopt;
    }
  }

  // The columns of a step, in terms of what the whole sequence was computed from. All such reads must go in step.
  std::optional<AffineMap> trace_projection(const Region& region) {
    const auto read = region.rows.empty() ? loop_.scanned_read(region.tensor) : std::nullopt;
    if (!read || !steps_along_rows(*read, *region.tensor) || read->sequence->shape.back() < 0) return std::nullopt;
    AffineTracer outside(AtMatmul::kStop);
    outside.restart();
    AffineMap map = outside.trace(region.on(read->sequence));
    const auto has_weights = [](const Term& term) { return term.weights.has_value(); };
    if (map.terms.empty() || !std::all_of(map.terms.begin(), map.terms.end(), has_weights)) return std::nullopt;
    require(!projection_ || (read->axis == projection_->axis && read->index == projection_->index &&
                             same_shape(leading_dims(*read->sequence), leading_dims(*projection_->sequence))),
            "its gates read different steps of the input");
    projection_ = read;
    return map;
  }

  const Loop& loop_;
  std::string& reason_;
  AffineTracer tracer_{AtMatmul::kCompose};
  std::vector<State> states_;
  std::vector<ScannedCell> cells_;
  std::optional<ScannedRead> projection_;
};

}  // namespace

Shape leading_dims(const Tensor& tensor) { return {tensor.shape.begin(), tensor.shape.end() - 1}; }

bool steps_along_rows(const ScannedRead& read, const Tensor& step) {
  const Tensor& sequence = *read.sequence;
  return sequence.type == TensorType::FLOAT32 && read.axis + 1 < sequence.rank() && step.rank() > 0 &&
         dims_fit(sequence.shape.back(), step.shape.back());
}

std::vector<ScannedCell> find_cells(const Loop& loop, std::string& reason) { return CellFinder(loop, reason).find(); }

}  // namespace circleopt
