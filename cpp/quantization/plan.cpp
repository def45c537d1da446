// The rule that plan.h shows, and the conversion of inputs and outputs.
#include "quantization/plan.h"

#include <algorithm>
#include <cctype>

#include "analysis/shapes.h"
#include "ops/recurrent/layer.h"
#include "rewrite/driver.h"
#include "rewrite/editing.h"
#include "targets/legalize/hybrid.h"
#include "targets/legalize/legalizer.h"

namespace circleopt::quantization {
namespace {

using enum BuiltinOperator;

constexpr char kName[] = "quantize";

bool has_form(const TensorInfo& tensor, const TensorInfo& form) {
  return tensor.type == form.type && (form.type == TensorType::FLOAT32 || same_quantization(tensor, form));
}

std::string name_in(TensorType type, const std::string& name) {
  std::string suffix(name_of(type));
  for (char& c : suffix) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text(name, "/", suffix);
}

// A tensor that holds the value of `value` in another form.
TensorInfo twin_of(const TensorInfo& value, const TensorInfo& form) {
  return {.name = name_in(form.type, value.name),
          .type = form.type,
          .shape = value.shape,
          .ranked = value.ranked,
          .stored = value.stored,
          .quantization = form.quantization};
}

// Whether the target's lowering has another spelling of the operator, short of computing it in float. It is tried on a
// model of that operator alone.
bool can_be_legalized(const Op& op, const Target& target) {
  Model model;
  Graph& graph = *model.add_graph();
  std::vector<Tensor*> operands, inputs, results;
  for (const Tensor* operand : op.inputs()) {
    operands.push_back(operand ? graph.add_tensor(*operand) : nullptr);
    if (operand && !operand->is_stored()) inputs.push_back(operands.back());
  }
  for (const Tensor* result : op.outputs()) results.push_back(graph.add_tensor(*result));
  graph.set_inputs(std::move(inputs));
  graph.add_op(op, operands, results);
  graph.set_outputs(std::move(results));
  infer_shapes(model);
  Context context = {.requested_target = &target};
  try {
    lower_to_target(model, context);
  } catch (const TargetError&) {
    return false;
  }
  const std::vector<Op*> ops = graph.ops();
  return std::none_of(ops.begin(), ops.end(), [](const Op* made) { return made->code == DEQUANTIZE; });
}

// Makes each conversion and each constant once. Operators are rewritten in order, so it comes before its later users.
class Converter {
 public:
  explicit Converter(const Target& target) : target_(target) {}

  Tensor* convert(Builder& builder, Tensor* value, const TensorInfo& form) {
    if (!form.data.empty()) return constant(builder, form);
    if (has_form(*value, form)) return value;
    Tensor* source = integers_of(value);
    if (has_form(*source, form)) return source;
    if (form.type == TensorType::FLOAT32) return dequantized(builder, source);
    std::vector<Tensor*>& known = conversions_[source];
    for (Tensor* twin : known)
      if (!twin->is_erased() && has_form(*twin, form)) return twin;
    if (source->type != TensorType::FLOAT32) {
      Tensor* direct = quantized(builder, source, *value, form);
      if (can_requantize(*direct->producer())) return known.emplace_back(direct);
      if (source == value) value = dequantized(builder, source);
    }
    return known.emplace_back(quantized(builder, clamped(builder, value, *form.quantization), *value, form));
  }

  Tensor* dequantized(Builder& builder, Tensor* integers) {
    Tensor* real = builder.add(Builder::info(DEQUANTIZE), {integers}, {twin_of(*integers, {})})->output();
    sources_[real] = integers;
    return real;
  }

  Tensor* constant(Builder& builder, const TensorInfo& form) {
    Tensor*& known = constants_[{&builder.graph(), &form}];
    if (!known || known->is_erased()) known = builder.tensor(form);
    return known;
  }

  Tensor* widened(Rewriter& rewriter, const TensorInfo& form) {
    Tensor* integers = constant(rewriter, form);
    Tensor*& known = widened_[integers];
    if (!known || known->is_erased()) known = widened_at_run_time(rewriter, integers);
    require(known, "the target cannot widen its weights");
    return known;
  }

  // `value` itself, unless it is one of our DEQUANTIZEs.
  Tensor* integers_of(Tensor* value) const {
    const auto found = sources_.find(value);
    return found == sources_.end() ? value : found->second;
  }

 private:
  static Tensor* clamped(Builder& builder, Tensor* x, const Quantization& bounds) {
    if (!bounds.min.empty()) x = builder.op(MAXIMUM, {x, builder.scalar(bounds.min[0])});
    if (!bounds.max.empty()) x = builder.op(MINIMUM, {x, builder.scalar(bounds.max[0])});
    return x;
  }

  static Tensor* quantized(Builder& builder, Tensor* source, const Tensor& value, const TensorInfo& form) {
    TensorInfo twin = twin_of(value, form);
    twin.quantization = std::make_shared<Quantization>(
        Quantization{.scale = form.quantization->scale, .zero_point = form.quantization->zero_point});
    return builder.add(Builder::info(QUANTIZE), {source}, {std::move(twin)})->output();
  }

  // The kernel shifts its operand left in 32 bits.
  bool can_requantize(const Op& op) const {
    return op.input(0)->quantization->scale[0] < 0x1p14 * op.output()->quantization->scale[0] && target_.runs(op);
  }

  const Target& target_;
  std::unordered_map<const Tensor*, Tensor*> sources_, widened_;
  std::unordered_map<const Tensor*, std::vector<Tensor*>> conversions_;
  std::map<std::pair<const Graph*, const TensorInfo*>, Tensor*> constants_;
};

class Quantizer {
 public:
  Quantizer(const Model& original, const Plan& plan, const Target& target)
      : original_(original), plan_(plan), target_(target), model_(original.clone()), converter_(target) {}

  Quantized run() {
    infer_shapes(*model_);
    for (size_t i = 0; i < model_->graphs().size(); ++i) enter(*original_.graphs()[i], *model_->graphs()[i]);
    Pattern any_operator = pattern::op_among({}).with_activation().with_quantized();
    any_operator.allows_unchecked = true;
    const Rule rule = {any_operator,
                       [&](const Match& match, Rewriter& rewriter) { return attempt(match.root(), rewriter); }};
    const Pass pass = {.name = kName, .stage = Pass::Stage::kPrepare, .rules = [&] { return std::vector{rule}; }};
    Context context = {.requested_target = &target_};
    run_passes(*model_, {&pass}, context);

    std::vector<Refusal> refusals;
    for (const auto& [copy, pending] : pending_)
      if (!copy->is_erased()) refusals.push_back({pending.original, pending.refusal});
    for (size_t i = 0; i < model_->graphs().size(); ++i) leave(*original_.graphs()[i], *model_->graphs()[i]);
    return {std::move(model_), std::move(refusals)};
  }

 private:
  struct Pending {
    const Op* original;
    std::string refusal = "the shape of its integer form cannot be proved to be the same";
  };

  // Finds the planned operators in the copy, and gives its inputs their types.
  void enter(const Graph& original, Graph& graph) {
    const Op* copy = graph.first();
    for (const Op* op = original.first(); op; op = op->next(), copy = copy->next())
      if (plan_.operators.contains(op)) pending_[copy] = {op};
    Builder builder(graph, graph.first());
    for (size_t i = 0; i < graph.inputs().size(); ++i) {
      Tensor* input = graph.inputs()[i];
      const auto form = plan_.inputs.find(original.inputs()[i]);
      if (form == plan_.inputs.end() || input->type != TensorType::FLOAT32) continue;
      const std::vector<Use> uses = input->uses();
      input->type = form->second->type;
      input->quantization = form->second->quantization;
      Tensor* real = converter_.dequantized(builder, input);
      for (const Use& use : uses) use.op->set_input(use.index, real);
    }
  }

  Outcome attempt(const Op& op, Rewriter& rewriter) {
    const auto pending = pending_.find(&op);
    if (pending == pending_.end()) return skip();
    try {
      return rewrite(op, plan_.operators.at(pending->second.original), rewriter);
    } catch (const Decline& declined) {
      pending->second.refusal = declined.what();
      throw;
    }
  }

  Outcome rewrite(const Op& op, const OperatorPlan& plan, Rewriter& rewriter) {
    std::vector<Tensor*> operands = op.inputs();
    operands.resize(std::max(operands.size(), plan.operands.size()));
    for (size_t i = 0; i < plan.operands.size(); ++i) {
      if (!plan.operands[i]) continue;
      operands[i] = plan.widens_constants ? converter_.widened(rewriter, *plan.operands[i])
                                          : converter_.convert(rewriter, operands[i], *plan.operands[i]);
    }
    if (op.code == SHAPE || op.code == RANK) operands[0] = converter_.integers_of(operands[0]);

    std::vector<TensorInfo> results;
    for (size_t i = 0; i < op.outputs().size(); ++i) {
      const bool is_planned = i < plan.results.size() && plan.results[i];
      results.push_back(twin_of(*op.output(i), is_planned ? *plan.results[i] : *op.output(i)));
    }
    const Op& made = *rewriter.add(integer_info(op, operands), operands, std::move(results));
    require_kernel(made, op);
    std::vector<Tensor*> values = made.outputs();
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i]->type == op.output(i)->type) continue;
      renamed_.push_back({values[i], op.output(i)->name});
      values[i] = converter_.dequantized(rewriter, values[i]);
      renamed_.back().real = values[i];
    }
    return values;
  }

  static OpInfo integer_info(const Op& op, const std::vector<Tensor*>& operands) {
    OpInfo info = op;
    if (op.code != CUSTOM) info.version = 0;
    if (op.code == ADD || op.code == SUB) info.set_option({"pot_scale_int16", false});
    if (op.code == FULLY_CONNECTED)
      info.set_option({"asymmetric_quantize_inputs",
                       operands[0]->type != operands[1]->type && operands[0]->type == TensorType::FLOAT32});
    return info;
  }

  // What the target cannot run in float either is not for the quantizer to mend.
  void require_kernel(const Op& made, const Op& original) const {
    if (is_recurrent_layer(made))
      return require(target_.can.int16_activations, "its state needs 16 bits, for which ", target_.name,
                     " has no kernels");
    const std::string obstacle = target_.obstacle(made);
    require(obstacle.empty() || !target_.runs(original) || can_be_legalized(made, target_), "on ", target_.name, ", ",
            obstacle);
  }

  // A converted result takes the place and the name of the original, whose other users keep it.
  void leave(const Graph& original, Graph& graph) {
    std::unordered_map<const Tensor*, Tensor*> converted;
    Builder builder(graph);
    const auto convert = [&](const Tensor* planned, Tensor*& result) {
      const auto forms = plan_.outputs.find(planned);
      if (forms == plan_.outputs.end()) return;
      Tensor*& known = converted[planned];
      if (!known) known = as_output(builder, result, forms->second);
      result = known;
    };
    std::vector<Tensor*> outputs = graph.outputs();
    for (size_t i = 0; i < outputs.size(); ++i) convert(original.outputs()[i], outputs[i]);
    std::vector<Signature> signatures = model_->signatures();
    for (size_t i = 0; i < signatures.size(); ++i)
      for (size_t port = 0; signatures[i].graph == &graph && port < signatures[i].outputs.size(); ++port)
        convert(original_.signatures()[i].outputs[port].tensor, signatures[i].outputs[port].tensor);
    graph.set_outputs(std::move(outputs));
    model_->set_signatures(std::move(signatures));
    editing::remove_unused(graph);
    restore_names(graph);
  }

  Tensor* as_output(Builder& builder, Tensor* result, const std::vector<Form>& forms) {
    const bool is_at_hand = forms.back()->type != TensorType::FLOAT32 && has_form(*result, *forms.back());
    Tensor* output = result;
    if (!is_at_hand)
      for (const Form& form : forms) output = converter_.convert(builder, output, *form);
    if (output == result) return output;
    if (output->is_input() || output->is_constant()) output = builder.identity(output);
    const std::string name = result->name;
    if (!result->is_input()) result->name = name_in(result->type, name);
    output->name = name;
    return output;
  }

  // An integer result is named as the float one was, so that `compare --layers` pairs them. An output keeps its name.
  void restore_names(const Graph& graph) {
    for (const auto& [integers, name, real] : renamed_) {
      if (&integers->graph() != &graph || real->is_output() || real->name != name) continue;
      integers->name = name;
      real->name = name_in(real->type, name);
    }
  }

  struct Renamed {
    Tensor* integers;
    std::string name;
    Tensor* real = nullptr;
  };

  const Model& original_;
  const Plan& plan_;
  const Target& target_;
  std::unique_ptr<Model> model_;
  Converter converter_;
  std::unordered_map<const Op*, Pending> pending_;  // by the operators of the copy
  std::vector<Renamed> renamed_;
};

}  // namespace

Quantized apply_plan(const Model& model, const Plan& plan, const Target& target) {
  return Quantizer(model, plan, target).run();
}

void share_equal_data(Model& model) {
  std::unordered_map<std::string_view, Bytes> known;
  for (const Graph* graph : model.graphs())
    for (Tensor* tensor : graph->tensors())
      if (tensor->is_constant() && !tensor->data.empty())
        tensor->data = known.try_emplace(tensor->data.view(), tensor->data).first->second;
}

}  // namespace circleopt::quantization
