// Proves that a loop's cells read their sequences step by step and give all of its used results, and builds the layers.
//
//   x -> WHILE(x[t] -> cell 1 -> cell 2 -> ys[t]) -> ys -> STRIDED_SLICE(-1) -> y
//     =>    x -> layer 1 -> its sequence -> layer 2 -> its final state -> y
#include "recurrent/recognize/scan.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "analysis/effects.h"
#include "ops/control/tensor_list.h"
#include "ops/tensor/slicing.h"
#include "recurrent/lower/steps.h"
#include "recurrent/recognize/sequence.h"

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

Shape with_leading(int64_t size, Shape shape) {
  shape.insert(shape.begin(), size);
  return shape;
}

// What a projected sequence is projected from, with its rows laid out alike.
Tensor* unprojected(Builder& builder, const Region& input, const Tensor& projected) {
  Shape shape = leading_dims(projected);
  Tensor* x = input.tensor;
  if (!input.rows.empty()) x = pick_rows(builder, x, input.rows, shape[0] > 0 ? shape[0] : 1);
  if (same_shape(leading_dims(*x), shape)) return x;
  require(std::count_if(shape.begin(), shape.end(), [](int64_t dim) { return dim < 0; }) <= 1,
          "its input is projected in another shape, and its length and its batch are both unknown");
  shape.push_back(x->shape.back() < 0 ? input.width : x->shape.back());
  return builder.reshape(x, shape);
}

}  // namespace

Scan::Scan(const Op& op) : loop_(op) {
  require(steps() != 0, "it never runs");
  for (const Op* inner : loop_.body().ops())
    if (!is_pure(*inner)) decline("its body uses ", inner->name(), ", which may read or change state");
  for (ScannedCell& cell : find_cells(loop_, reason_)) layers_.push_back({std::move(cell)});
  for (size_t i = 0; i < loop_.roles().size(); ++i)
    if (op.output(i)->is_used()) connect_result(i);
  require(!needed_.empty(), reason_.empty() ? "no result of its cell is used" : reason_);
}

std::optional<size_t> Scan::operand_of(const Tensor* input) const {
  const std::vector<Tensor*>& inputs = loop_.body().inputs();
  const auto found = std::find(inputs.begin(), inputs.end(), input);
  return found == inputs.end() ? std::nullopt : std::optional<size_t>(found - inputs.begin());
}

// `value` is SELECT(mask, the layer's new state, otherwise).
Meaning Scan::meaning_of(const Layer& layer, const Region& value, Tensor* otherwise) const {
  const std::optional<size_t> operand = operand_of(skip_reshapes(otherwise));
  if (!operand) return {false, false, is_zero(otherwise)};
  const Role& role = loop_.roles()[*operand];
  const Tensor* initial = loop_.op().input(*operand);
  if (role.kind == Kind::kInvariant) return {false, false, is_zero(initial)};
  const Tensor* initial_state = loop_.op().input(layer.hidden);
  if (*operand == layer.hidden) return {true, is_zero(initial_state), false};
  if (role.kind != Kind::kCarried || origin_of(Region::whole(role.value)) != value) return {false, false, false};
  return {initial == initial_state || (is_zero(initial) && is_zero(initial_state)), is_zero(initial), false};
}

std::optional<Scan::Source> Scan::source_of(const Region& value) {
  const std::optional<Masked> masked = as_masked(value);
  for (Layer& layer : layers_) {
    if (layer.memory && value == origin_of(Region::whole(loop_.roles()[*layer.memory].value)))
      return Source{.layer = &layer, .is_memory = true};
    const Region& next = layer.cell.skeleton.next_hidden;
    if (!layer.mask && value == next) return Source{&layer};
    if (masked && masked->mask == layer.mask && masked->value == next)
      return Source{&layer, meaning_of(layer, value, masked->otherwise)};
  }
  return std::nullopt;
}

// The number of rows of a step, once it is proved that the loop reads one step after the other, and none too many.
int64_t Scan::checked_batch(const ScannedRead& read, bool has_columns, std::string_view role) const {
  const int64_t length = read.sequence->shape[read.axis];
  const int64_t first = read.index.first;
  require(std::abs(read.index.stride) == 1 || steps() == 1, "it does not read its ", role, " one row after the other");
  if (steps() < 0) {
    // Keras takes the number of steps from the input, and a mask that is shorter fails in the layer too.
    require((same_dim(steps(), length) || !has_columns) && first == 0 && read.index.stride == 1,
            "its number of steps is not provably the length of its ", role);
  } else {
    const int64_t last = read.index.at(steps() - 1);
    require(std::min(first, last) >= 0 && (length < 0 || std::max(first, last) < length), "it reads past its ", role);
  }
  Shape rows = has_columns ? leading_dims(*read.sequence) : read.sequence->shape;
  rows.erase(rows.begin() + static_cast<ptrdiff_t>(read.axis));
  std::erase(rows, 1);
  return rows.size() == 1 ? rows[0] : element_count(rows);
}

void Scan::connect_input(Layer& layer) {
  const Region& input = layer.cell.input;
  layer.read = layer.projection;
  if (!layer.read && input.rows.empty()) layer.read = loop_.scanned_read(input.tensor);
  if (layer.read) {
    require(layer.projection || steps_along_rows(*layer.read, *input.tensor),
            "it does not step along a leading axis of a FLOAT32 sequence");
    layer.batch = checked_batch(*layer.read, /*has_columns=*/true, "input");
    return;
  }
  std::optional<Source> source = source_of(input);
  // Under one mask, it does not matter what the feeder gives at a masked step.
  for (Layer& other : layers_)
    if (layer.mask && other.mask == layer.mask && other.cell.skeleton.next_hidden == input) source = Source{&other};
  require(source && !source->is_memory, "its input at each step is not the next row of a sequence");
  connect(*source->layer);
  source->layer->needs.add_row(source->meaning);
  layer.feeder = source->layer;
  layer.batch = layer.feeder->batch;
}

void Scan::connect(Layer& layer) {
  if (std::count(needed_.begin(), needed_.end(), &layer)) return;
  connect_input(layer);
  if (layer.mask) {
    layer.mask_read = loop_.scanned_read(layer.mask);
    require(layer.mask_read.has_value(), "its mask at each step is not the next row of a sequence");
    const int64_t rows = checked_batch(*layer.mask_read, /*has_columns=*/false, "mask");
    require(dims_fit(rows, layer.batch) && (rows == 1) == (layer.batch == 1), "its mask is broadcast over the batch");
  }
  for (const size_t operand : {layer.hidden, layer.memory.value_or(layer.hidden)}) {
    Tensor* initial = loop_.op().input(operand);
    const int64_t rows = row_count(Region::whole(initial));
    require(initial->shape.back() == layer.cell.descriptor.units &&
                (rows == 1 || (dims_fit(rows, layer.batch) && layer.batch != 1)),
            "its input is broadcast over the rows of its initial state ", initial->shape);
  }
  needed_.push_back(&layer);
}

void Scan::connect_result(size_t operand) {
  const Role& role = loop_.roles()[operand];
  Tensor* result = loop_.op().output(operand);
  if (role.kind == Kind::kInvariant) return;
  if (role.kind == Kind::kCounter) return require(steps() >= 0, "the final value of its counter is used");
  const std::optional<Source> source = source_of(origin_of(Region::whole(role.value)));
  require(source || reason_.empty(), reason_);
  if (!source)
    decline("its result ", quote(result->name), " is used, and is neither a state nor an output of its cell");
  connect(*source->layer);
  const Shape& shape = role.value->shape;
  if (role.kind != Kind::kStacked) return connect_last(*source, result, shape);
  if (result->type != TensorType::VARIANT)
    return connect_stacked(operand, *source, result, Shape(shape.begin() + 1, shape.end()));
  require(!result->is_output(), "its tensor list is an output");
  for (const Use& use : result->uses()) {
    if (!use.op->is_custom(kListStack) || use.index != 0 || !use.op->output() ||
        use.op->output()->type != TensorType::FLOAT32)
      decline("its tensor list is used by ", use.op->name());
    connect_stacked(operand, *source, use.op->output(), shape);
  }
}

void Scan::connect_last(const Source& source, Tensor* result, const Shape& shape) {
  using enum Result::Part;
  const Result::Part part = source.is_memory ? kFinalCell : source.meaning.is_state ? kFinalState : kLastRow;
  source.layer->needs.final_cell |= part == kFinalCell;
  if (part == kLastRow) source.layer->needs.add_row(source.meaning);
  results_.push_back({result, source.layer, part, shape});
}

void Scan::connect_stacked(size_t operand, const Source& source, Tensor* stacked, const Shape& step_shape) {
  const Progression& index = loop_.roles()[operand].index;
  const int64_t length = length_of(loop_.op().input(operand));
  const Shape one_step = with_leading(1, step_shape);
  if (length == 1 && index.first == 0 && (index.stride == 0 || steps() == 1))
    return connect_last(source, stacked, one_step);
  const bool forward = index.first == 0 && index.stride == 1;
  const bool backward = index.first == steps() - 1 && index.stride == -1;
  require(same_dim(length, steps()) && (forward || (backward && steps() > 0)),
          "it does not write each row of its output once");

  // Older converters stack every step and then take the last.
  Tensor* whole = stacked;
  while (whole->has_one_use() && whole->uses()[0].op->output() && skip_copies(whole->uses()[0].op->output()) == stacked)
    whole = whole->uses()[0].op->output();
  const auto last_only = [&](const Use& use) { return takes_last_row(*use.op, *whole); };
  if (!backward && !whole->is_output() && std::all_of(whole->uses().begin(), whole->uses().end(), last_only)) {
    for (const Use& use : whole->uses())
      connect_last(source, use.op->output(), use.op->output()->rank() == whole->rank() ? one_step : step_shape);
    return;
  }
  require(!source.is_memory, "the cell state of every step is used, and a layer gives only the last");
  source.layer->needs.add_row(source.meaning);
  results_.push_back({stacked, source.layer, backward ? Result::Part::kReversedSequence : Result::Part::kSequence,
                      with_leading(steps(), step_shape)});
}

// The steps that `read` takes, in its order, along the first axis.
Tensor* Scan::steps_of(Builder& builder, Tensor* x, const ScannedRead& read) const {
  std::vector<int64_t> order(x->rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + read.axis, order.begin() + read.axis + 1);
  x = builder.transpose(x, order);
  if (steps() > 0) x = builder.slice(x, 0, std::min(read.index.first, read.index.at(steps() - 1)), steps());
  return read.index.stride < 0 ? reverse_steps(builder, x) : x;
}

Tensor* Scan::input_of(Builder& builder, const Layer& layer) const {
  const Region& input = layer.cell.input;
  Tensor* x = layer.projection ? unprojected(builder, input, *layer.read->sequence) : layer.read->sequence;
  x = steps_of(builder, x, *layer.read);
  if (x->shape.back() >= 0) x = builder.slice(x, x->rank() - 1, input.begin, input.width);
  return x->rank() == 3 ? x : regroup(builder, x, {steps(), layer.batch, input.width});
}

void Scan::replace(Rewriter& rewriter, const EmitLayer& emit) const {
  const Op& op = loop_.op();
  for (size_t i = 0; i < op.outputs().size(); ++i) {
    const Role& role = loop_.roles()[i];
    Tensor* result = op.output(i);
    if (!result->is_used()) continue;
    if (role.kind == Kind::kInvariant) rewriter.replace(result, op.input(i));
    if (role.kind == Kind::kCounter)
      rewriter.replace(result, rewriter.ints({role.index.at(steps())}, op.input(i)->shape, result->type));
  }

  std::map<const Layer*, LayerResults> built;
  for (const Layer* layer : needed_) {
    Tensor* input = layer->feeder ? built.at(layer->feeder).sequence : input_of(rewriter, *layer);
    FoundLayer found = {.cell = layer->cell, .spelling = Spelling::kLoop, .input = input, .needs = layer->needs};
    if (layer->mask) {
      Tensor* mask = steps_of(rewriter, layer->mask_read->sequence, *layer->mask_read);
      if (mask->rank() == 2) mask = rewriter.op(OpCode::EXPAND_DIMS, {mask, rewriter.int_scalar(2)});
      found.mask = regroup(rewriter, mask, {steps(), layer->batch, 1});
    }
    found.initial_state = as_initial_state(rewriter, op.input(layer->hidden), layer->batch);
    if (layer->memory) found.initial_cell = as_initial_state(rewriter, op.input(*layer->memory), layer->batch);
    built[layer] = emit(found);
  }

  for (const Result& result : results_) {
    using enum Result::Part;
    const LayerResults& layer = built.at(result.layer);
    Tensor* value = result.part == kFinalState  ? layer.final_state
                    : result.part == kFinalCell ? layer.final_cell
                                                : layer.sequence;
    if (result.part == kReversedSequence) value = reverse_steps(rewriter, value);
    if (result.part == kLastRow) value = last_step(rewriter, value, 0);
    rewriter.replace(result.tensor, regroup(rewriter, value, result.shape));
  }
}

}  // namespace circleopt
