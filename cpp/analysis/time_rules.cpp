#include "analysis/time_rules.h"

#include <algorithm>
#include <numeric>

#include "ir/constants.h"
#include "ops/core/op.h"
#include "ops/nn/window.h"
#include "ops/recurrent/layer.h"
#include "ops/tensor/slicing.h"
#include "support/decline.h"

namespace circleopt {
namespace {

using enum BuiltinOperator;
using Kind = TimeUse::Kind;

const TimeRule kSummary = {{Kind::kSummary}, std::nullopt};

// Whether all of a timeless tensor's slices along `axis` are provably equal.
bool repeats_along(const Tensor& tensor, size_t axis) {
  if (const Op* op = tensor.producer(); op && (op->code == BROADCAST_TO || op->code == TILE)) {
    const Shape& source = op->input(0)->shape;
    const size_t from_end = tensor.rank() - axis;
    return from_end > source.size() || source[source.size() - from_end] == 1;
  }
  if (!tensor.is_constant() || bit_width(tensor.type) < 8) return false;
  if (tensor.quantization && tensor.quantization->scale.size() > 1) return false;
  const size_t frame = element_count(tensor.shape, axis + 1) * bit_width(tensor.type) / 8;
  const size_t block = frame * tensor.shape[axis];
  const std::string_view data = tensor.data.view();
  for (size_t start = 0; start < data.size(); start += block)
    if (data.substr(start, block - frame) != data.substr(start + frame, block - frame)) return false;
  return true;
}

// The place of time in a tensor of `shape` whose elements are ordered as [before, time.length, after].
std::optional<Timeline> locate(Timeline time, int64_t before, int64_t after, const Shape& shape) {
  for (time.axis = 0; time.axis < shape.size(); ++time.axis) {
    const int64_t leading = element_count(shape, 0, time.axis);
    const int64_t trailing = element_count(shape, time.axis + 1);
    if (before % leading || after % trailing) continue;
    time.outer = before / leading;
    time.inner = after / trailing;
    return time;
  }
  return std::nullopt;
}

class Rules {
 public:
  Rules(const Op& op, const TimeAnalysis& analysis) : op_(op), analysis_(analysis) {
    const auto is_sequence = [&](const Tensor* input) { return analysis.timeline(input); };
    position_ = std::find_if(op.inputs().begin(), op.inputs().end(), is_sequence) - op.inputs().begin();
    x_ = op.input(position_);
    time_ = *analysis.timeline(x_);
  }

  TimeRule apply() {
    require(op_.callees.empty(), op_.describe(), " is control flow that was not recognized as a recurrent layer");
    require(op_.is_checked, op_.describe(), " is not known to work on each frame by itself");
    for (const Tensor* input : op_.inputs())
      require(!analysis_.is_summary(input), op_.describe(), " looks ahead: it applies ",
              input ? quote(input->name) : "", ", which is known only at the end of the clip, to every frame");
    for (const Tensor* output : op_.outputs())
      require(output->has_static_shape() && element_count(output->shape) > 0, op_.describe(),
              " has a result that is empty, or whose size depends on the data");
    try {
      return dispatch();
    } catch (const Decline&) {
      // After a Flatten the frames are just features, and the rest of the model reads the window as a whole.
      if (time_.inner > 1 && time_.axis + 1 == x_->rank()) return kSummary;
      throw;
    }
  }

 private:
  TimeRule dispatch() {
    if (is_recurrent_layer(op_)) return recurrent();
    switch (op_.code) {
      case RESHAPE:
      case SQUEEZE:
      case EXPAND_DIMS:
        return reshape();
      case TRANSPOSE:
        return transpose();
      case CONV_2D:
      case DEPTHWISE_CONV_2D:
      case AVERAGE_POOL_2D:
      case MAX_POOL_2D:
      case L2_POOL_2D:
        return window();
      case SLICE:
      case STRIDED_SLICE:
        return slice();
      case PAD:
      case PADV2:
      case MIRROR_PAD:
        return pad();
      case FULLY_CONNECTED:
        return fully_connected();
      case BATCH_MATMUL:
        return batch_matmul();
      case MEAN:
      case SUM:
      case REDUCE_MAX:
      case REDUCE_MIN:
      case REDUCE_PROD:
      case REDUCE_ANY:
      case REDUCE_ALL:
      case ARG_MAX:
      case ARG_MIN:
        return reduction();
      case SOFTMAX:
      case LOG_SOFTMAX:
      case L2_NORMALIZATION:
      case LOCAL_RESPONSE_NORMALIZATION:
      case RMS_NORM:
      case TOPK_V2:
        return across({x_->rank() - 1}, "looks ahead: it works across all frames");
      case RFFT2D:
        return across({x_->rank() - 2, x_->rank() - 1}, "looks ahead: it transforms all frames");
      case REVERSE_V2:
        return across(axes_in(1), "looks ahead: it reverses time");
      case CUMSUM:
        return across(axes_in(1), "sums along time, which has no streaming form yet");
      case SPLIT:
        return across(axes_in(0), kTakesApart, 1);
      case SPLIT_V:
        return across(axes_in(2), kTakesApart);
      case UNPACK:
        return without_axis(normalize_axis(op_.int_option("axis"), x_->rank()));
      case TILE:
        require(op_.output()->shape[time_.axis] == x_->shape[time_.axis], op_.describe(), " repeats the clip");
        return across({}, "");
      case CONCATENATION:
      case PACK:
        return join();
      case GATHER:
        return gather();
      case EMBEDDING_LOOKUP:
        return across({}, "");
      case ONE_HOT:
        require_sole_sequence(0);
        return on_axis(time_.axis + (time_.axis >= normalize_axis(op_.int_option("axis"), x_->rank() + 1)));
      case BROADCAST_TO:
        require_sole_sequence(0);
        return on_axis(time_.axis + op_.output()->rank() - x_->rank());
      case ZEROS_LIKE:
        return elementwise();
      case SELECT:
        require(op_.input(0)->rank() == op_.output()->rank(), op_.describe(), " selects whole rows");
        return elementwise();
      case UNIDIRECTIONAL_SEQUENCE_LSTM:
      case UNIDIRECTIONAL_SEQUENCE_RNN:
        return decline(op_.describe(), " keeps its state inside; if it is quantized, stream the float model instead");
      case BIDIRECTIONAL_SEQUENCE_LSTM:
      case BIDIRECTIONAL_SEQUENCE_RNN:
        return decline(op_.describe(), " looks ahead: one of its directions runs backward");
      default:
        require(find_op_def(op_)->is(kElementwise), op_.describe(), " is not known to work on each frame by itself");
        return elementwise();
    }
  }

  static constexpr std::string_view kTakesApart =
      "takes the frames apart, as the steps of a recurrent layer that was not recognized do";

  // The elements in front of one frame's index, and behind it, when the tensor is read as [before, length, after].
  int64_t before() const { return element_count(x_->shape, 0, time_.axis) * time_.outer; }
  int64_t after() const { return time_.inner * element_count(x_->shape, time_.axis + 1); }

  std::vector<int64_t> ints_in(size_t position) const {
    const auto values = constant_ints(op_.input(position));
    require(values.has_value(), op_.describe(), " has axes or indices that are computed when the model runs");
    return *values;
  }

  std::vector<size_t> axes_in(size_t position) const {
    std::vector<size_t> axes;
    for (int64_t axis : ints_in(position)) axes.push_back(normalize_axis(axis, x_->rank()));
    return axes;
  }

  void require_sole_sequence(size_t position) const {
    for (size_t i = 0; i < op_.inputs().size(); ++i)
      require(i == position || !analysis_.timeline(op_.input(i)), op_.describe(), " takes the frames of ",
              op_.input(i) ? quote(op_.input(i)->name) : "", " as weights or parameters");
  }

  void require_unmerged() const {
    require(!time_.is_merged(), op_.describe(), " works along an axis into which time was merged");
  }

  TimeRule on_axis(size_t axis, TimeUse use = {}) const {
    Timeline result = time_;
    result.axis = axis;
    return {std::move(use), result};
  }

  // An operator that mixes elements along `axes` only, and leaves the other axes where they are.
  TimeRule across(const std::vector<size_t>& axes, std::string_view objection, size_t position = 0) const {
    require_sole_sequence(position);
    require(!std::count(axes.begin(), axes.end(), time_.axis), op_.describe(), " ", objection);
    return on_axis(time_.axis);
  }

  TimeRule without_axis(size_t axis) const {
    require(axis != time_.axis, op_.describe(), " ", kTakesApart);
    return on_axis(time_.axis - (axis < time_.axis));
  }

  // Lines up the operands at their last axes, and proves that each is a sequence like the first, or the same for every
  // frame. Without broadcasting, a size of 1 cannot occur on the time axis.
  TimeUse align_operands() const {
    TimeUse use;
    const size_t from_end = x_->rank() - time_.axis;
    for (size_t i = 0; i < op_.inputs().size(); ++i) {
      const Tensor& operand = *op_.input(i);
      Timeline expected = time_;
      expected.axis = operand.rank() - from_end;
      if (const Timeline* other = analysis_.timeline(&operand)) {
        require(*other == expected, op_.describe(), " combines ", quote(x_->name), " and ", quote(operand.name),
                ", whose frames lie along different axes or come at different rates");
      } else if (operand.rank() >= from_end && operand.shape[expected.axis] != 1) {
        require(repeats_along(operand, expected.axis), op_.describe(),
                " depends on a frame's position in the clip: ", quote(operand.name), " has another value for each");
        use.repeated_operands[i] = expected.axis;
      }
    }
    return use;
  }

  TimeRule elementwise() const { return on_axis(time_.axis + op_.output()->rank() - x_->rank(), align_operands()); }

  TimeRule join() const {
    const size_t axis = normalize_axis(op_.int_option("axis"), op_.output()->rank());
    if (op_.code == PACK) return on_axis(time_.axis + (axis <= time_.axis), align_operands());
    if (axis != time_.axis) return on_axis(time_.axis, align_operands());
    // Some converters write causal padding as a concatenation with zeros.
    require(op_.inputs().size() == 2 && position_ == 1 && uniform_float(op_.input(0)) == 0.0f &&
                op_.activation() == Activation::NONE,
            op_.describe(), " joins along time what is not zeros in front of a sequence");
    return padded(op_.input(0)->shape[axis]);
  }

  TimeRule reshape() const {
    require_sole_sequence(0);
    const Shape& shape = op_.output()->shape;
    if (const auto result = locate(time_, before(), after(), shape)) return {{Kind::kReshape}, result};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t trailing = element_count(shape, axis + 1);
      const int64_t stacked = trailing / std::gcd(trailing, after());
      if (time_.length % stacked || time_.length == stacked) continue;
      Timeline slower = time_;
      slower.length /= stacked;
      slower.period *= stacked;
      if (const auto result = locate(slower, before(), after() * stacked, shape))
        return {{.kind = Kind::kReshape, .size = stacked, .stride = stacked}, result};
    }
    return decline(op_.describe(), " spreads time over several axes, from ", x_->shape, " to ", shape);
  }

  TimeRule transpose() const {
    require_sole_sequence(0);
    const std::vector<size_t> order = axes_in(1);
    return on_axis(std::find(order.begin(), order.end(), time_.axis) - order.begin());
  }

  TimeRule window() const {
    require_sole_sequence(0);
    if (time_.axis == 0) return on_axis(0);
    require(time_.axis != 3, op_.describe(), " takes time as its channels");
    require_unmerged();
    const bool is_height = time_.axis == 1;
    const bool is_convolution = op_.code == CONV_2D || op_.code == DEPTHWISE_CONV_2D;
    const int64_t stride = op_.int_option(is_height ? "stride_h" : "stride_w");
    const int64_t taps =
        is_convolution ? op_.input(1)->shape[time_.axis] : op_.int_option(is_height ? "filter_height" : "filter_width");
    const int64_t dilation = is_convolution ? op_.int_option(is_height ? "dilation_h_factor" : "dilation_w_factor") : 1;
    const int64_t size = (taps - 1) * dilation + 1;

    Timeline result = time_;
    result.length = op_.output()->shape[time_.axis];
    if (result.length == 1) return kSummary;
    require((result.length - 1) * stride + size <= time_.length, op_.describe(),
            " looks ahead: its padding along time is SAME, and it must be causal or VALID");
    result.period *= stride;
    return {{.kind = Kind::kWindow, .size = size, .stride = stride}, result};
  }

  // `count` frames from `first` on, which lie along `axis` of the result.
  TimeRule sliced(int64_t first, int64_t count, int64_t stride, size_t axis) const {
    require_unmerged();
    if (count == 1) {
      require(first == time_.length - 1, op_.describe(), " picks frame ", first, " of ", time_.length,
              ", as a step of a recurrent layer that was not recognized does; only the last can be picked");
      return {{.kind = Kind::kSlice, .first = first}, std::nullopt};
    }
    require(stride > 0, op_.describe(), " looks ahead: it reverses time");
    return {{.kind = Kind::kSlice, .first = first, .stride = stride},
            Timeline{.axis = axis, .length = count, .period = time_.period * stride}};
  }

  TimeRule slice() const {
    require_sole_sequence(0);
    const std::optional<Slicing> slicing = slicing_of(op_);
    require(slicing.has_value(), op_.describe(), " has axes or indices that are computed when the model runs");
    const AxisSlice& along = slicing->axes[time_.axis];
    // Axes of size 1 may come and go, so time's new axis is found by counting the longer ones in front of it.
    const auto is_long = [](const AxisSlice& axis) { return axis.size > 1; };
    auto in_front = std::count_if(slicing->axes.begin(), slicing->axes.begin() + time_.axis, is_long);
    size_t axis = 0;
    for (; axis < slicing->shape.size(); ++axis)
      if (slicing->shape[axis] > 1 && in_front-- == 0) break;
    if (along.takes_all(x_->shape[time_.axis])) return on_axis(axis, {Kind::kSlice});
    return sliced(along.begin, along.size, along.stride, axis);
  }

  TimeRule gather() const {
    require(op_.int_option("batch_dims") == 0, op_.describe(), " has batch dimensions");
    require_sole_sequence(position_);
    const size_t axis = normalize_axis(op_.int_option("axis"), op_.input(0)->rank());
    if (position_ == 1) return on_axis(axis + time_.axis);
    if (axis != time_.axis) return on_axis(time_.axis < axis ? time_.axis : time_.axis + op_.input(1)->rank() - 1);
    const std::vector<int64_t> indices = ints_in(1);
    require(indices.size() == 1, op_.describe(), " gathers frames by their positions in the clip");
    return sliced(indices[0], 1, 1, axis);
  }

  TimeRule padded(int64_t in_front) const {
    Timeline result = time_;
    result.length = op_.output()->shape[time_.axis];
    require_unmerged();
    return {{.kind = Kind::kPad, .first = -in_front}, result};
  }

  TimeRule pad() const {
    require_sole_sequence(0);
    const std::vector<int64_t> amounts = ints_in(1);
    const bool has_zeros = op_.code == PAD || (op_.code == PADV2 && uniform_float(op_.input(2)) == 0.0f);
    if (amounts[2 * time_.axis] == 0 && amounts[2 * time_.axis + 1] == 0) return on_axis(time_.axis);
    require(has_zeros, op_.describe(), " pads time with other values than zeros");
    return padded(amounts[2 * time_.axis]);
  }

  TimeRule fully_connected() const {
    require_sole_sequence(0);
    const Shape& weights = op_.input(1)->shape;
    if (after() % weights[1]) return kSummary;
    const auto result = locate(time_, before(), after() / weights[1] * weights[0], op_.output()->shape);
    require(result.has_value(), op_.describe(), " spreads time over several axes");
    return {{}, result};
  }

  TimeRule batch_matmul() const {
    const size_t from_end = x_->rank() - time_.axis;
    if (from_end > 2) return elementwise();  // time is one of the batch dimensions
    require(!analysis_.timeline(op_.input(1 - position_)), op_.describe(),
            " looks ahead: it multiplies frames with each other, as attention does");
    const bool is_adjoint = op_.int_option(position_ == 0 ? "adjoint_lhs" : "adjoint_rhs");
    const size_t kept_from_end = position_ == 0 ? 2 : 1;  // the left operand keeps its rows, the right its columns
    if ((from_end == kept_from_end) == is_adjoint) return kSummary;
    return on_axis(op_.output()->rank() - kept_from_end);
  }

  TimeRule reduction() const {
    require_sole_sequence(0);
    std::vector<size_t> axes = axes_in(1);
    if (std::count(axes.begin(), axes.end(), time_.axis)) return kSummary;
    if (op_.output()->rank() == x_->rank()) return on_axis(time_.axis);
    size_t kept = 0;
    for (size_t axis = 0; axis < time_.axis; ++axis) kept += !std::count(axes.begin(), axes.end(), axis);
    return on_axis(kept);
  }

  TimeRule recurrent() const {
    const RecurrentLayer layer = RecurrentLayer::of(op_);
    const std::string name = text("the ", name_of(layer.cell.kind), " layer ", quote(layer.sequence->name));
    require(x_ == layer.input && !analysis_.timeline(layer.initial_state) && !analysis_.timeline(layer.initial_cell),
            name, " takes its state or its mask from the frames, and not its input");
    require(layer.steps() > 1, name, " takes one step at each call already");
    require(time_.axis == layer.time_axis() && !time_.is_merged(), name, " does not run along time");
    require(!layer.cell.backward, name, " looks ahead: it runs backward");
    require(!layer.is_integer(), name, " is quantized; stream the float model, with quantize --stream");
    const Timeline* mask = analysis_.timeline(layer.mask);
    require(!layer.mask || (mask && *mask == time_), name, " has a mask that does not come with the frames");
    return on_axis(time_.axis, {Kind::kRecurrent});
  }

  const Op& op_;
  const TimeAnalysis& analysis_;
  size_t position_;  // of the first operand that is a sequence
  const Tensor* x_;
  Timeline time_;
};

}  // namespace

TimeRule apply_time_rule(const Op& op, const TimeAnalysis& analysis) { return Rules(op, analysis).apply(); }

}  // namespace circleopt
