// Edits that leave a model loadable but strange. Changed bytes would seldom get past the reader.
#pragma once

#include <algorithm>
#include <cstring>

#include "analysis/shapes.h"
#include "harness.h"
#include "ir/constants.h"
#include "ops/core/op.h"

namespace circleopt::fuzz {

class ModelMutator {
 public:
  ModelMutator(Model& model, Dice& dice) : model_(model), dice_(dice), graph_(*dice.pick(model.graphs())) {}

  // An Error means that the edit does not apply, and may leave it half done.
  void mutate() {
    using Self = ModelMutator;
    static constexpr void (Self::* kEdits[])() = {
        &Self::change_settings, &Self::change_settings, &Self::change_type,     &Self::change_type_everywhere,
        &Self::change_shape,    &Self::change_shape,    &Self::change_element,  &Self::change_dim_everywhere,
        &Self::change_element,  &Self::change_role,     &Self::change_sparsity, &Self::change_quantization,
        &Self::change_option,   &Self::change_option,   &Self::change_code,     &Self::change_operand,
        &Self::change_outputs,  &Self::add_operator,    &Self::add_operator,    &Self::change_dim_everywhere};
    (this->*dice_.pick(kEdits))();
    if (dice_.one_in(2)) declare_what_follows();
  }

 private:
  Tensor& any_tensor() { return *dice_.pick(graph_.tensors()); }
  Op& any_op() { return *dice_.pick(graph_.ops()); }
  int64_t any_of(const EnumDef& enumeration) { return dice_.pick(enumeration.values).second; }
  TensorType any_type() { return static_cast<TensorType>(any_of(enum_def("TensorType"))); }
  int64_t any_dim() { return std::clamp<int64_t>(dice_.integer(), kUnknown, INT32_MAX); }

  template <class T, class Make>
  void change_list(std::vector<T>& list, Make make) {
    if (list.empty() || dice_.one_in(5)) {
      list.insert(list.begin() + dice_.below(list.size() + 1), static_cast<T>(make()));
    } else if (dice_.one_in(4)) {
      list.erase(list.begin() + dice_.below(list.size()));
    } else {
      list[dice_.below(list.size())] = static_cast<T>(make());
    }
  }

  template <class T>
  void change_ints(std::vector<T>& list) {
    change_list(list, [&] { return dice_.integer(); });
  }

  // Repeats or cuts the data to the size that the type and the shape need. What would be large becomes an input.
  void fit_data(Tensor& tensor) {
    if (tensor.data.empty() || tensor.sparsity) return;
    const int64_t count = element_count(tensor.shape);
    if (count < 0 || count > 4096) return make_input(tensor);
    if (tensor.type == TensorType::STRING) return void(tensor.data = encode_strings({size_t(count), "word"}));
    std::vector<uint8_t> data((count * bit_width(tensor.type) + 7) / 8);
    for (size_t i = 0; i < data.size(); ++i) data[i] = tensor.data.data()[i % tensor.data.size()];
    tensor.data = Bytes::adopt(std::move(data));
  }

  void make_input(Tensor& tensor) {
    tensor.data = {};
    std::vector<Tensor*> inputs = tensor.graph().inputs();
    inputs.push_back(&tensor);
    if (!tensor.producer() && !tensor.is_input()) tensor.graph().set_inputs(inputs);
  }

  void change_settings() { model_.description = text("fuzz ", dice_.below(1 << 30)); }

  void change_type() {
    Tensor& tensor = any_tensor();
    tensor.type = any_type();
    fit_data(tensor);
  }

  void change_type_everywhere() {
    const TensorType from = any_tensor().type, to = any_type();
    for (Graph* graph : model_.graphs())
      for (Tensor* tensor : graph->tensors())
        if (tensor->type == from) {
          tensor->type = to;
          fit_data(*tensor);
        }
  }

  void change_shape() {
    Tensor& tensor = dice_.one_in(2) ? *dice_.pick(graph_.inputs()) : any_tensor();
    change_list(tensor.shape, [&] { return any_dim(); });
    fit_data(tensor);
  }

  void change_dim_everywhere() {
    const int64_t from = dice_.pick(any_tensor().shape), to = any_dim();
    const bool in_constants = dice_.one_in(2);  // those that spell shapes and bounds
    for (Graph* graph : model_.graphs()) {
      for (Tensor* tensor : graph->tensors()) {
        std::replace(tensor->shape.begin(), tensor->shape.end(), from, to);
        fit_data(*tensor);
        if (!in_constants || tensor->type != TensorType::INT32) continue;
        std::vector<int32_t> values(tensor->data.as<int32_t>().begin(), tensor->data.as<int32_t>().end());
        std::replace(values.begin(), values.end(), static_cast<int32_t>(from), static_cast<int32_t>(to));
        tensor->data = Bytes::adopt(std::move(values));
      }
    }
  }

  void change_element() {
    std::vector<Tensor*> constants = graph_.tensors();
    std::erase_if(constants, [](const Tensor* tensor) { return tensor->data.empty(); });
    Tensor& tensor = *dice_.pick(constants);
    std::string data(tensor.data.view());
    const size_t width = std::min<size_t>(std::clamp(bit_width(tensor.type) / 8, 1, 8), data.size());
    int64_t element = dice_.integer();
    if (const float real = dice_.real(); tensor.type == TensorType::FLOAT32) std::memcpy(&element, &real, 4);
    const size_t count = data.size() / width, chosen = dice_.below(count);
    const bool all = dice_.one_in(4);
    for (size_t i = 0; i < count; ++i)
      if (all || i == chosen) std::memcpy(&data[i * width], &element, width);
    tensor.data = Bytes::copy(data);
  }

  void change_role() {
    Tensor& tensor = any_tensor();
    if (dice_.one_in(4)) return void(tensor.is_variable ^= true);
    if (!tensor.is_input()) return make_input(tensor);
    std::vector<Tensor*> inputs = graph_.inputs();
    std::erase(inputs, &tensor);
    graph_.set_inputs(inputs);
    model_.set_signatures({});
    tensor.data = Bytes::copy(std::string(1, static_cast<char>(dice_.below(2) * 0x3f)));
    fit_data(tensor);
  }

  void change_quantization() {
    Tensor& tensor = any_tensor();
    if (tensor.quantization && dice_.one_in(5)) return void(tensor.quantization = nullptr);
    Quantization q = tensor.quantization ? *tensor.quantization : Quantization{.scale = {0.5f}, .zero_point = {0}};
    if (dice_.one_in(2)) change_list(q.scale, [&] { return dice_.real(); });
    if (dice_.one_in(2)) change_ints(q.zero_point);
    if (dice_.one_in(4)) q.quantized_dimension = static_cast<int32_t>(dice_.integer());
    if (dice_.one_in(8)) {
      q.scale.resize(dice_.pick(tensor.shape) & 255, 0.25f);
      q.zero_point.resize(q.scale.size());
    }
    if (dice_.one_in(16)) {
      q.details = Quantization::Details::kBlockwise;
      q.scales = &any_tensor();
      q.block_size = static_cast<int32_t>(dice_.integer());
    }
    tensor.quantization = std::make_shared<Quantization>(std::move(q));
  }

  void change_sparsity() {
    Tensor& tensor = any_tensor();
    Sparsity sparsity = tensor.sparsity ? *tensor.sparsity : Sparsity();
    for (size_t axis = sparsity.dimensions.size(); axis < tensor.rank(); ++axis) {
      sparsity.traversal_order.push_back(static_cast<int32_t>(axis));
      sparsity.dimensions.push_back({.dense_size = static_cast<int32_t>(tensor.shape[axis])});
    }
    if (tensor.sparsity && !sparsity.dimensions.empty()) {
      Sparsity::Dimension& dim = sparsity.dimensions[dice_.below(sparsity.dimensions.size())];
      std::vector<int32_t>* const lists[] = {&sparsity.traversal_order, &sparsity.block_map, &dim.segments.values,
                                             &dim.indices.values};
      change_ints(*dice_.pick(lists));
      if (dice_.one_in(4)) dim.dense_size = static_cast<int32_t>(dice_.integer());
    }
    tensor.sparsity = std::make_shared<Sparsity>(std::move(sparsity));
  }

  void change_option() { change_option_of(any_op()); }

  void change_option_of(Op& op) {
    if (!op.custom_options.empty()) {
      std::vector<uint8_t> data(op.custom_options.as<uint8_t>().begin(), op.custom_options.as<uint8_t>().end());
      data.resize(LLVMFuzzerMutate(data.data(), data.size(), data.size()));
      return void(op.custom_options = Bytes::adopt(std::move(data)));
    }
    if (!op.callees.empty()) return change_list(op.callees, [&] { return dice_.pick(model_.graphs()); });
    if (!op.options.table() || dice_.one_in(16)) op.options = Options(table_of(op.code));
    if (!op.options.table()) return;
    const FieldDef field = dice_.pick(op.options.table()->fields);
    if (field.is_vector) {
      std::vector<int64_t> values = op.ints_option(field.name);
      change_ints(values);
      return op.options.set(field, values);
    }
    if (field.enumeration) return op.options.set(field, any_of(*field.enumeration));
    if (field.kind == FieldDef::Kind::kFloat) return op.options.set(field, dice_.real());
    op.options.set(field, field.kind == FieldDef::Kind::kBool ? 1 - op.int_option(field.name) : dice_.integer());
  }

  // One that has a shape rule; mostly with ones for its integer options, since zeros are refused at once.
  void give_any_code(Op& op) {
    const std::string name = dice_.pick(kernel_names());
    const bool custom = name.starts_with("CUSTOM(");
    op.code = custom ? OpCode::CUSTOM : parse_op_code(name);
    op.custom_code = custom ? name.substr(7, name.size() - 8) : "";
    op.options = Options(table_of(op.code));
    op.callees.clear();
    op.version = 1;
    if (!op.options.table()) return;
    for (const FieldDef& field : op.options.table()->fields)
      if (field.kind == FieldDef::Kind::kInt && !field.is_vector && !field.enumeration && !dice_.one_in(4))
        op.options.set(field, int64_t{1});
  }

  // Tries codes until one fits the operands.
  void find_code(Op& op) {
    for (int tries = dice_.one_in(4) ? 1 : 10; tries--;) {
      give_any_code(op);
      if (dice_.one_in(2)) accepted([&] { change_option_of(op); });
      if (op.callees.empty() && infer_op(op, /*fresh=*/true).empty()) return;
    }
  }

  void change_code() { find_code(any_op()); }

  // What is there before `op` runs, or a new list of integers.
  Tensor* any_operand(const Op* op) {
    if (dice_.one_in(3)) {
      std::vector<int32_t> values(dice_.below(5));
      for (int32_t& value : values) value = static_cast<int32_t>(dice_.integer());
      const Shape shape = values.size() == 1 && dice_.one_in(2) ? Shape() : Shape{std::ssize(values)};
      return graph_.add_tensor({.type = TensorType::INT32, .shape = shape, .data = Bytes::adopt(std::move(values))});
    }
    std::vector<Tensor*> ready = graph_.tensors();
    std::erase_if(ready, [&](const Tensor* t) { return op && t->producer() && t->producer()->id() >= op->id(); });
    return dice_.pick(ready);
  }

  void change_operand() {
    Op& op = any_op();
    op.set_input(dice_.below(op.inputs().size() + 1), dice_.one_in(6) ? nullptr : any_operand(&op));
  }

  void change_outputs() {
    std::vector<Tensor*> outputs = graph_.outputs();
    change_list(outputs, [&] { return &any_tensor(); });
    graph_.set_outputs(outputs);
  }

  void add_operator() {
    std::vector<Tensor*> inputs(1 + dice_.below(3)), results(dice_.one_in(6) ? 2 : 1), outputs = graph_.outputs();
    for (Tensor*& input : inputs) input = any_operand(nullptr);
    for (Tensor*& result : results) outputs.push_back(result = graph_.add_tensor({.type = inputs[0]->type}));
    find_code(*graph_.add_op({}, inputs, results));
    graph_.set_outputs(outputs);
  }

  // Lets an edit reach the operators after it, which would else be refused for their declared types.
  void declare_what_follows() {
    for (Op* op : graph_.ops())
      if (op->callees.empty()) infer_op(*op, /*fresh=*/true);
  }

  Model& model_;
  Dice& dice_;
  Graph& graph_;
};

}  // namespace circleopt::fuzz
