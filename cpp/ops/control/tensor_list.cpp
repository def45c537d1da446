#include "ops/control/tensor_list.h"

#include <algorithm>
#include <cstring>

#include "ir/constants.h"
#include "ir/graph.h"
#include "ops/core/reservation.h"
#include "support/limits.h"

namespace circleopt {

// Immutable once an operator has given it. An item that was never set is null, and reads as zeros.
struct TensorList {
  Shape element_shape;
  bool ranked = true;
  std::vector<std::shared_ptr<const Array>> items;
};

namespace {

const TensorList& list_of(const Call& call) {
  check(call.in(0).list != nullptr, "operand 0 is not a tensor list");
  return *call.in(0).list;
}

void check_item_type(TensorType type) { check(bit_width(type) >= 8, "a tensor list cannot hold ", type); }

void gives_list(Call& call) { call.set(0, {}, TensorType::VARIANT); }

// The static dimensions of a list that is reserved and then filled by a loop, as the converter spells a sequence.
std::optional<Shape> stacked_shape(const Tensor& list) {
  const Op* loop = list.producer();
  if (!loop || !loop->is_checked || loop->code != OpCode::WHILE) return std::nullopt;
  const size_t place = std::find(loop->outputs().begin(), loop->outputs().end(), &list) - loop->outputs().begin();
  const Graph& body = *loop->callees[1];
  const Op *reserve = loop->input(place)->producer(), *set = body.outputs()[place]->producer();
  if (!reserve || !reserve->is_checked || !reserve->is_custom(kListReserve) || !set || !set->is_checked ||
      !set->is_custom(kListSetItem) || set->input(0) != body.inputs()[place])
    return std::nullopt;
  Shape shape = set->input(2)->shape;
  shape.insert(shape.begin(), constant_int(reserve->input(1)).value_or(kUnknown));
  for (int64_t& dim : shape) dim = std::max(dim, kUnknown);
  return shape;
}

void reads_list(Call& call) {
  check(call.in(0).type == TensorType::VARIANT, "operand 0 is not a tensor list");
  check_item_type(call.out().type);
  if (call.runtime) return call.set(0, {}, call.out().type);
  const auto shape = call.op.is_custom(kListStack) ? stacked_shape(*call.in(0).tensor) : std::nullopt;
  if (!shape) throw NeedsData();
  call.set(0, *shape, call.out().type);
}

constexpr int64_t kPlaceBytes = sizeof(std::shared_ptr<const Array>);

std::shared_ptr<TensorList> new_list(Call& call, size_t shape_operand, int64_t length) {
  check(length >= 0, "a list cannot have ", length, " items");
  check(length <= limits().loop_iterations, "a list of ", length, " items is past the limit `loop_iterations`");
  auto list = make_counted<TensorList>(*call.runtime, length * kPlaceBytes);
  list->ranked = call.in(shape_operand).rank() == 1;  // a scalar -1 says that the rank is unknown
  if (list->ranked) list->element_shape = call.ints(shape_operand);
  list->items.resize(length);
  return list;
}

size_t index_of(Call& call) {
  const int64_t index = call.scalar(1), length = static_cast<int64_t>(list_of(call).items.size());
  check(index >= 0 && index < length, "index ", index, " is out of range for a list of ", length);
  return index;
}

// The shape of the items: that of one which is set, else what the list and the operand say together.
Shape item_shape(Call& call, size_t shape_operand) {
  const TensorList& list = list_of(call);
  for (const auto& item : list.items)
    if (item) return item->shape;
  Shape shape = call.in(shape_operand).rank() == 1 ? call.ints(shape_operand) : list.element_shape;
  if (list.ranked && list.element_shape.size() == shape.size())
    for (size_t i = 0; i < shape.size(); ++i) shape[i] = std::max(shape[i], list.element_shape[i]);
  check(is_static(shape) && (list.ranked || call.in(shape_operand).rank() == 1),
        "the list has no item, so the shape of its items is not known");
  return shape;
}

void copy_item(const Array* item, const Shape& shape, TensorType type, uint8_t* to) {
  if (!item) return void(std::memset(to, 0, element_count(shape) * element_size(type)));
  check(item->type == type && item->shape == shape, "the list holds ", item->type, " ", item->shape, " where ", type,
        " ", shape, " is needed");
  std::copy_n(item->data.data(), item->data.size(), to);
}

void run_reserve(Call& call) { call.out().list = new_list(call, 0, call.scalar(1)); }

void run_from_tensor(Call& call) {
  check_item_type(call.in(0).type);
  check(call.in(0).rank() > 0, "a scalar cannot be made a list");
  const Array whole = counted_array(*call.runtime, call.in(0));
  const auto list = call.out().list = new_list(call, 1, whole.shape[0]);
  for (size_t i = 0; i < list->items.size(); ++i) {
    const size_t bytes = whole.data.size() / list->items.size();
    list->items[i] = make_counted<Array>(
        *call.runtime, 0,
        Array{whole.type, Shape(whole.shape.begin() + 1, whole.shape.end()), whole.data.slice(i * bytes, bytes)});
  }
}

void run_set_item(Call& call) {
  const Value& item = call.in(2);
  check_item_type(item.type);
  auto list = make_counted<TensorList>(*call.runtime, std::ssize(list_of(call).items) * kPlaceBytes, list_of(call));
  check(!list->ranked || shapes_fit(list->element_shape, item.shape), "an item of shape ", item.shape,
        " does not fit a list of ", list->element_shape);
  list->items[index_of(call)] = std::make_shared<Array>(counted_array(*call.runtime, item));
  if (list->items.size() > 1024) poll_interrupt();  // the copy of the list is far more work than its operands show
  call.out().list = list;
}

void run_get_item(Call& call) {
  const Array* item = list_of(call).items[index_of(call)].get();
  Value& out = call.out();
  call.runtime->allocate(out, item ? item->shape : item_shape(call, 2));
  copy_item(item, out.shape, out.type, out.as<uint8_t>());
}

void run_stack(Call& call) {
  const auto& items = list_of(call).items;
  const Shape item = item_shape(call, 1);
  Shape shape = item;
  shape.insert(shape.begin(), static_cast<int64_t>(items.size()));
  Value& out = call.out();
  call.runtime->allocate(out, shape);
  for (size_t i = 0; i < items.size(); ++i)
    copy_item(items[i].get(), item, out.type, out.as<uint8_t>() + i * (out.byte_size() / items.size()));
}

template <size_t kOperands, void (*kRule)(Call&)>
void with_operands(Call& call) {
  for (size_t i = 0; i < kOperands; ++i) call.in(i);
  kRule(call);
}

const RegisterOps kOps = {
    {kListReserve, {with_operands<2, gives_list>, run_reserve}},
    {kListFromTensor, {with_operands<2, gives_list>, run_from_tensor}},
    {kListSetItem, {with_operands<3, gives_list>, run_set_item}},
    {kListGetItem, {with_operands<3, reads_list>, run_get_item, kSizesOwnOutputs}},
    {kListStack, {with_operands<2, reads_list>, run_stack, kSizesOwnOutputs}},
};

}  // namespace
}  // namespace circleopt
