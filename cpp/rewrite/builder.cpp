#include "rewrite/builder.h"

#include <algorithm>
#include <cctype>

#include "analysis/shapes.h"
#include "ops/core/op.h"
#include "support/decline.h"

namespace circleopt {
namespace {

TensorInfo typed_like(const TensorInfo& like) {
  TensorInfo info;
  info.type = like.type;
  info.quantization = like.quantization;
  return info;
}

std::string lowercase(std::string_view name) {
  std::string out(name);
  for (char& c : out) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return out;
}

}  // namespace

OpInfo Builder::info(OpCode code, OptionList options) {
  OpInfo info;
  info.code = code;
  info.options = Options(table_of(code), options);
  return info;
}

Op* Builder::add(OpInfo info, const std::vector<Tensor*>& inputs, std::vector<TensorInfo> outputs) {
  std::vector<Tensor*> results;
  for (TensorInfo& output : outputs) {
    if (output.name.empty())
      output.name = graph_->model().new_name(stem_.empty() ? lowercase(name_of(info.code)) : stem_);
    if (output.ranked && !output.shape.empty()) output.stored = output.shape_to_store();
    output.data = {};
    results.push_back(tensor(std::move(output)));
  }
  Op* op = made_ops_.emplace_back(graph_->add_op(std::move(info), inputs, std::move(results), before_));
  const std::string fault = infer_op(*op, /*fresh=*/true);
  if (fault.empty()) return op;
  // The operands outlive the failure, so that the caller may use them again.
  for (size_t i = 0; i < inputs.size(); ++i) op->set_input(i, nullptr);
  graph_->erase(op);
  made_ops_.pop_back();
  fail(op->name(), ": ", fault);
}

std::vector<Tensor*> Builder::op_n(OpCode code, const std::vector<Tensor*>& inputs, size_t outputs,
                                   OptionList options) {
  return op_n(info(code, options), inputs, outputs);
}

std::vector<Tensor*> Builder::op_n(OpInfo made, const std::vector<Tensor*>& inputs, size_t outputs) {
  const OpCode code = made.code;
  TensorInfo like;
  const size_t source = code == OpCode::SPLIT;  // its axis comes first
  if (source < inputs.size() && inputs[source]) {
    const OpDef* def = find_op_def(made);
    like.type = inputs[source]->type;
    if (def && (def->is(kMovesData) || code == OpCode::SPLIT)) like.quantization = inputs[source]->quantization;
  }
  return add(std::move(made), inputs, std::vector<TensorInfo>(outputs, like))->outputs();
}

Tensor* Builder::op(OpCode code, const std::vector<Tensor*>& inputs, OptionList options) {
  return op_n(code, inputs, 1, options)[0];
}

Tensor* Builder::op_like(const TensorInfo& like, OpCode code, const std::vector<Tensor*>& inputs, OptionList options) {
  return add(info(code, options), inputs, {typed_like(like)})->output();
}

Op* Builder::copy(const Op& original, const std::vector<Tensor*>& inputs, OptionList changed) {
  OpInfo made = original;
  for (const NamedOption& option : changed) made.set_option(option);
  const auto same_type = [](const Tensor* a, const Tensor* b) { return a && b ? a->type == b->type : a == b; };
  const bool same_kind = changed.size() == 0 && std::equal(inputs.begin(), inputs.end(), original.inputs().begin(),
                                                           original.inputs().end(), same_type);
  if (!same_kind && made.code != OpCode::CUSTOM) made.version = 0;
  std::vector<TensorInfo> outputs;
  for (const Tensor* output : original.outputs()) {
    TensorInfo& like = outputs.emplace_back(typed_like(*output));
    like.variant_tensors = output->variant_tensors;
    if (!original.is_checked) {
      like.shape = output->shape;
      like.ranked = output->ranked;
      like.stored = output->stored;
    }
  }
  Op* op = add(std::move(made), inputs, std::move(outputs));
  for (const Tensor* intermediate : original.intermediates)
    op->intermediates.push_back(graph_->add_tensor(*intermediate));
  return op;
}

Tensor* Builder::tensor(TensorInfo info) {
  if (info.name.empty()) info.name = graph_->model().new_name(stem_.empty() ? "constant" : stem_);
  return made_tensors_.emplace_back(graph_->add_tensor(std::move(info)));
}

Tensor* Builder::input(std::string name, TensorType type, Shape shape) {
  for (int64_t& dim : shape)
    if (dim < 0 && !is_symbol(dim)) dim = graph_->model().new_symbol();
  std::vector<Tensor*> inputs = graph_->inputs();
  Tensor* made = inputs.emplace_back(tensor({std::move(name), type, std::move(shape)}));
  graph_->set_inputs(std::move(inputs));
  return made;
}

Tensor* Builder::constant(TensorType type, Shape shape, Bytes data) {
  const int64_t count = element_count(shape);
  check(is_static(shape) &&
            (bit_width(type) == 0 || static_cast<int64_t>(data.size()) == (count * bit_width(type) + 7) / 8),
        data.size(), " bytes do not fit a constant ", type, " ", shape);
  return tensor({.type = type, .shape = std::move(shape), .data = std::move(data)});
}

Tensor* Builder::floats(std::vector<float> values, Shape shape) {
  return constant(TensorType::FLOAT32, std::move(shape), Bytes::adopt(std::move(values)));
}

Tensor* Builder::ints(const std::vector<int64_t>& values) {
  return ints(values, {static_cast<int64_t>(values.size())});
}

Tensor* Builder::ints(const std::vector<int64_t>& values, Shape shape, TensorType type) {
  if (type == TensorType::INT64) return constant(type, std::move(shape), Bytes::adopt(values));
  for (int64_t value : values) require(value >= INT32_MIN && value <= INT32_MAX, value, " does not fit INT32");
  return constant(type, std::move(shape), Bytes::adopt(std::vector<int32_t>(values.begin(), values.end())));
}

Tensor* Builder::reshape(Tensor* x, const Shape& shape) {
  Shape request = shape;
  for (int64_t& dim : request) dim = std::max(dim, kUnknown);
  const auto unknown = std::count(request.begin(), request.end(), kUnknown);
  const auto agree = [](int64_t have, int64_t want) { return want < 0 || have == want; };
  if (x->ranked && (same_shape(x->shape, shape) ||
                    (unknown <= 1 && std::equal(x->shape.begin(), x->shape.end(), shape.begin(), shape.end(), agree))))
    return x;
  require(unknown <= 1, "the shape ", shape, " has more than one unknown dimension");
  return op(OpCode::RESHAPE, {x, ints(request)}, {{"new_shape", request}});
}

Tensor* Builder::identity(Tensor* x) {
  Shape request = x->shape;
  for (int64_t& dim : request) dim = std::max(dim, kUnknown);
  const bool constant_will_do = x->ranked && std::count(request.begin(), request.end(), kUnknown) <= 1 &&
                                (is_static(request) || element_count(request) != 0);
  if (constant_will_do) return op(OpCode::RESHAPE, {x, ints(request)}, {{"new_shape", request}});
  Tensor* shape = op_like({.type = TensorType::INT32}, OpCode::SHAPE, {x}, {{"out_type", TensorType::INT32}});
  return op(OpCode::RESHAPE, {x, shape});
}

Tensor* Builder::transpose(Tensor* x, const std::vector<int64_t>& order) {
  check(order.size() == x->rank(), "a permutation of ", order.size(), " axes does not fit the shape ", x->shape);
  if (std::is_sorted(order.begin(), order.end())) return x;
  Shape shape, moved_axes;
  for (int64_t axis : order) {
    shape.push_back(x->shape[normalize_axis(axis, x->rank())]);
    if (shape.back() != 1) moved_axes.push_back(axis);
  }
  const auto unknown = std::count_if(shape.begin(), shape.end(), [](int64_t dim) { return dim < 0; });
  if (unknown <= 1 && std::is_sorted(moved_axes.begin(), moved_axes.end())) return reshape(x, shape);
  return op(OpCode::TRANSPOSE, {x, ints(order)});
}

Tensor* Builder::slice(Tensor* x, size_t axis, int64_t begin, int64_t size) {
  check(axis < x->rank(), "axis ", axis, " is out of range for the shape ", x->shape);
  if (begin == 0 && (size == -1 || size == x->shape[axis])) return x;
  std::vector<int64_t> begins(x->rank(), 0), sizes = x->shape;
  for (int64_t& dim : sizes) dim = std::max(dim, kUnknown);
  begins[axis] = begin;
  sizes[axis] = size;
  return op(OpCode::SLICE, {x, ints(begins), ints(sizes)});
}

Tensor* Builder::concat(const std::vector<Tensor*>& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : op(OpCode::CONCATENATION, parts, {{"axis", axis}});
}

std::vector<Tensor*> Builder::split(Tensor* x, size_t axis, size_t parts) {
  if (parts == 1) return {x};
  return op_n(OpCode::SPLIT, {int_scalar(static_cast<int64_t>(axis)), x}, parts, {{"num_splits", parts}});
}

Tensor* Builder::dim(Tensor* x, size_t axis) {
  check(axis < x->rank(), "axis ", axis, " is out of range for the shape ", x->shape);
  if (x->shape[axis] >= 0) return ints({x->shape[axis]});
  return slice(op(OpCode::SHAPE, {x}, {{"out_type", TensorType::INT32}}), 0, static_cast<int64_t>(axis), 1);
}

}  // namespace circleopt
