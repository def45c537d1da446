#include "recurrent/recognize/scan.h"

#include <algorithm>
#include <numeric>

#include "analysis/effects.h"
#include "ops/control/tensor_list.h"
#include "ops/tensor/slicing.h"
#include "support/decline.h"

namespace circleopt {
namespace {

using Kind = Role::Kind;

// The slice takes all of the last row of `sequence`, and no other.
bool takes_last_row(const Op& op, const Tensor& sequence) {
  const auto slicing = op.input(0) == &sequence ? slicing_of(op) : std::nullopt;
  if (!slicing || slicing->axes.empty() || op.output()->is_quantized()) return false;
  for (size_t axis = 1; axis < sequence.rank(); ++axis)
    if (!slicing->axes[axis].takes_all(sequence.shape[axis]) || slicing->axes[axis].shrunk) return false;
  const AxisSlice& rows = slicing->axes[0];
  return op.output()->rank() + rows.shrunk == sequence.rank() && rows.size == 1 &&
         rows.begin == (sequence.shape[0] < 0 ? -1 : sequence.shape[0] - 1);
}

Shape leading_dims(const Tensor& tensor) { return {tensor.shape.begin(), tensor.shape.end() - 1}; }

bool steps_along_rows(const ScannedRead& read, const Tensor& step) {
  const Tensor& sequence = *read.sequence;
  return sequence.type == TensorType::FLOAT32 && read.axis + 1 < sequence.rank() && step.rank() > 0 &&
         dims_fit(sequence.shape.back(), step.shape.back());
}

Tensor* reverse_steps(Builder& builder, Tensor* sequence) {
  return builder.op(OpCode::REVERSE_V2, {sequence, builder.ints({0})});
}

// A RESHAPE can leave only one dimension open.
Tensor* regroup(Builder& builder, Tensor* x, const Shape& shape) {
  if (std::count_if(shape.begin(), shape.end(), [](int64_t dim) { return dim < 0; }) <= 1)
    return builder.reshape(x, shape);
  require(shapes_fit(x->shape, shape),
          "its length and its batch are both unknown, and its steps are not [batch, features]");
  return x;
}

}  // namespace

Tensor* last_step(Builder& builder, Tensor* sequence) {
  if (sequence->shape[0] > 0) return builder.slice(sequence, 0, sequence->shape[0] - 1, 1);
  Tensor* last = builder.op(OpCode::STRIDED_SLICE,
                            {sequence, builder.ints({-1, 0, 0}), builder.ints({0, 0, 0}), builder.ints({1, 1, 1})},
                            {{"begin_mask", 6}, {"end_mask", 6}, {"shrink_axis_mask", 1}});
  return builder.reshape(last, {1, sequence->shape[1], sequence->shape[2]});
}

Scan::Scan(const Op& op) : loop_(op) {
  require(loop_.trips() != 0, "it never runs");
  for (const Op* inner : loop_.body().ops())
    if (!is_pure(*inner)) decline("its body uses ", inner->name(), ", which may read or change state");
}

std::vector<size_t> Scan::states() const {
  std::vector<size_t> carried;
  for (size_t i = 0; i < loop_.roles().size(); ++i)
    if (loop_.roles()[i].kind == Kind::kCarried) carried.push_back(i);
  return carried;
}

void Scan::read_cell(const std::function<void()>& read) {
  try {
    read();
  } catch (const Decline&) {
    follower_.look_elsewhere = [this](const Region& region) { return follow_projection(region); };
    read();
  }
}

// The columns of a step, in terms of what the whole sequence was computed from. All such reads must go in step.
std::optional<AffineMap> Scan::follow_projection(const Region& region) {
  const auto read = region.rows.empty() ? loop_.scanned_read(region.tensor) : std::nullopt;
  if (!read || !steps_along_rows(*read, *region.tensor) || read->sequence->shape.back() < 0) return std::nullopt;
  Follower outside(/*composes=*/false);
  outside.restart();
  AffineMap affine = outside.follow(region.on(read->sequence));
  const auto is_product = [](const Term& term) { return term.weights && !term.source.tensor->is_variable; };
  if (affine.terms.empty() || !std::all_of(affine.terms.begin(), affine.terms.end(), is_product)) return std::nullopt;
  require(!is_projected_ || (read->axis == read_.axis && read->index == read_.index &&
                             same_shape(leading_dims(*read->sequence), leading_dims(*read_.sequence))),
          "its gates read different steps of the input");
  read_ = *read;
  is_projected_ = true;
  return affine;
}

void Scan::connect(const Region& input, size_t state) {
  is_projected_ = &input.tensor->graph() != &loop_.body();
  if (!is_projected_) {
    const auto read = input.rows.empty() ? loop_.scanned_read(input.tensor) : std::nullopt;
    require(read.has_value(), "its input at each step is not the next row of a sequence");
    require(steps_along_rows(*read, *input.tensor), "it does not step along a leading axis of a FLOAT32 sequence");
    read_ = *read;
  }
  input_ = input;
  state_ = state;
  const Shape& shape = read_.sequence->shape;
  const int64_t length = shape[read_.axis], first = read_.index.first;
  require(std::abs(read_.index.stride) == 1 || steps() == 1, "it does not read its input one row after the other");
  if (steps() < 0) {
    require(same_dim(steps(), length) && first == 0 && read_.index.stride == 1,
            "its number of steps is not provably the length of its input");
  } else {
    const int64_t last = read_.index.at(steps() - 1);
    require(std::min(first, last) >= 0 && (length < 0 || std::max(first, last) < length), "it reads past its input");
  }
  Shape rows = leading_dims(*read_.sequence);
  rows.erase(rows.begin() + static_cast<ptrdiff_t>(read_.axis));
  std::erase(rows, 1);
  batch_ = rows.size() == 1 ? rows[0] : element_count(rows);
  const Tensor& initial = *initial_state();
  const int64_t state_rows = element_count(initial.shape, 0, initial.rank() - 1);
  require(initial.shape.back() == loop_.body().inputs()[state]->shape.back() && dims_fit(state_rows, batch_) &&
              (state_rows == 1) == (batch_ == 1),
          "its initial state ", initial.shape, " is broadcast over the batch");
  for (size_t i = 0; i < loop_.roles().size(); ++i)
    if (loop_.op().output(i)->is_used()) connect_result(i);
}

void Scan::connect_result(size_t operand) {
  const Role& role = loop_.roles()[operand];
  Tensor* result = loop_.op().output(operand);
  if (role.kind == Kind::kInvariant) return;
  if (role.kind == Kind::kCounter) return require(steps() >= 0, "the final value of its counter is used");
  if (skip_reshapes(role.value) != skip_reshapes(loop_.roles()[state_].value))
    decline("its result ", quote(result->name), " is used, and the fused operator gives only the output of each step");
  Shape shape = role.value->shape;
  if (role.kind != Kind::kStacked) return results_.push_back({result, false, shape});
  if (result->type != TensorType::VARIANT)
    return connect_stacked(operand, result, Shape(shape.begin() + 1, shape.end()));
  require(!result->is_output(), "its tensor list is an output");
  for (const Use& use : result->uses()) {
    if (!use.op->is_custom(kListStack) || use.index != 0 || !use.op->output() ||
        use.op->output()->type != TensorType::FLOAT32)
      decline("its tensor list is used by ", use.op->name());
    connect_stacked(operand, use.op->output(), shape);
  }
}

void Scan::connect_stacked(size_t operand, Tensor* stacked, Shape step_shape) {
  const Progression& index = loop_.roles()[operand].index;
  const int64_t length = length_of(loop_.op().input(operand));
  Shape one_step = step_shape;
  one_step.insert(one_step.begin(), 1);
  if (length == 1 && index.first == 0 && (index.stride == 0 || steps() == 1))
    return results_.push_back({stacked, false, one_step});
  const bool forward = index.first == 0 && index.stride == 1,
             backward = index.first == steps() - 1 && index.stride == -1;
  require(same_dim(length, steps()) && (forward || (backward && steps() > 0)),
          "it does not write each row of its output once");

  // Older converters stack every step and then take the last.
  Tensor* whole = stacked;
  while (whole->has_one_use() && whole->uses()[0].op->output() && skip_copies(whole->uses()[0].op->output()) == stacked)
    whole = whole->uses()[0].op->output();
  const auto last_only = [&](const Use& use) { return takes_last_row(*use.op, *whole); };
  if (backward || whole->is_output() || !std::all_of(whole->uses().begin(), whole->uses().end(), last_only))
    return results_.push_back({stacked, true, step_shape, backward});
  for (const Use& use : whole->uses())
    results_.push_back({use.op->output(), false, use.op->output()->rank() == whole->rank() ? one_step : step_shape});
}

bool Scan::needs_sequence() const {
  return std::any_of(results_.begin(), results_.end(), [](const Result& result) { return result.is_sequence; });
}

// What the sequence is projected from, with its rows laid out alike.
Tensor* Scan::unprojected(Builder& builder) const {
  Shape shape = leading_dims(*read_.sequence);
  Tensor* x = input_.tensor;
  if (!input_.rows.empty()) x = pick_rows(builder, x, input_.rows, shape[0] > 0 ? shape[0] : 1);
  if (same_shape(leading_dims(*x), shape)) return x;
  require(std::count_if(shape.begin(), shape.end(), [](int64_t dim) { return dim < 0; }) <= 1,
          "its input is projected in another shape, and its length and its batch are both unknown");
  shape.push_back(input_.width);
  return builder.reshape(x, shape);
}

Tensor* Scan::input(Builder& builder) const {
  Tensor* x = is_projected_ ? unprojected(builder) : read_.sequence;
  std::vector<int64_t> order(x->rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + read_.axis, order.begin() + read_.axis + 1);
  x = builder.transpose(x, order);
  if (steps() > 0) x = builder.slice(x, 0, std::min(read_.index.first, read_.index.at(steps() - 1)), steps());
  if (read_.index.stride < 0 && steps() != 1) x = reverse_steps(builder, x);
  if (x->shape.back() >= 0) x = builder.slice(x, x->rank() - 1, input_.begin, input_.width);
  return x->rank() == 3 ? x : regroup(builder, x, {steps(), batch_, input_.width});
}

void Scan::replace_results(Rewriter& rewriter, Tensor* fused) const {
  const Op& op = loop_.op();
  for (size_t i = 0; i < op.outputs().size(); ++i) {
    const Role& role = loop_.roles()[i];
    Tensor* result = op.output(i);
    if (!result->is_used()) continue;
    if (role.kind == Kind::kInvariant) rewriter.replace(result, op.input(i));
    if (role.kind == Kind::kCounter)
      rewriter.replace(result, rewriter.ints({role.index.at(steps())}, op.input(i)->shape, result->type));
  }
  Tensor* last = nullptr;
  for (const Result& result : results_) {
    Shape shape = result.step_shape;
    if (result.is_sequence) shape.insert(shape.begin(), steps());
    if (!result.is_sequence && !last) last = last_step(rewriter, fused);
    Tensor* value = !result.is_sequence ? last : result.reversed ? reverse_steps(rewriter, fused) : fused;
    rewriter.replace(result.tensor, regroup(rewriter, value, shape));
  }
}

GruScan::GruScan(const Op& op) : Scan(op) {
  const std::vector<size_t> carried = states();
  require(!carried.empty(), "it carries no state from step to step");
  const auto selects = [&](size_t i) {
    const Op* last = skip_reshapes(loop_.roles()[i].value)->producer();
    return last && (last->code == OpCode::SELECT || last->code == OpCode::SELECT_V2);
  };
  require(std::none_of(carried.begin(), carried.end(), selects), "it masks its steps, and Circle's GRU has no mask");
  require(carried.size() == 1, "it carries ", carried.size(), " states, and a GRU has one",
          carried.size() == 2 ? " (for an LSTM, see --fuse_lstm)" : "");
  read_cell([&] { cell = read_gru(follower_, loop_.roles()[carried[0]].value, loop_.body().inputs()[carried[0]]); });
  connect(cell.input, carried[0]);
}

LstmScan::LstmScan(const Op& op) : Scan(op) {
  std::vector<size_t> carried = states();
  require(carried.size() == 2, "it carries ", carried.size(), carried.size() == 1 ? " state" : " states",
          ", and an LSTM has two");
  const auto& inputs = loop_.body().inputs();
  // Only the output reaches a matrix product; the cell state is multiplied by a gate.
  const auto is_gated = [](const Use& use) { return use.op->code == OpCode::MUL; };
  if (std::any_of(inputs[carried[0]]->uses().begin(), inputs[carried[0]]->uses().end(), is_gated))
    std::swap(carried[0], carried[1]);
  read_cell([&] {
    cell = read_lstm(follower_, loop_.roles()[carried[0]].value, inputs[carried[0]], loop_.roles()[carried[1]].value,
                     inputs[carried[1]]);
  });
  initial_cell_state = op.input(carried[1]);
  connect(cell.input, carried[0]);
}

}  // namespace circleopt
