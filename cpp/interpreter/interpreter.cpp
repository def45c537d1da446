#include "interpreter/interpreter.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <unordered_map>

#include "host/engine.h"
#include "interpreter/execution_plan.h"
#include "interpreter/rounding_noise.h"
#include "ir/constants.h"
#include "ir/verify.h"

namespace circleopt {
namespace {

// An Error that already says which operator failed.
struct LocatedError : Error {
  using Error::Error;
};

}  // namespace

class Interpreter::Machine : public CountingRuntime {
 public:
  Machine(int threads, const std::string& variant) : engine_(variant, threads) {}

  simd::Engine& engine() override { return engine_; }
  StringPool& strings() override { return strings_; }
  std::shared_ptr<void>& state(const std::string& key) override { return state_[key]; }

  void* scratch(size_t bytes) override {
    if (scratch_used_ == scratch_.size()) scratch_.emplace_back();
    return scratch_[scratch_used_++].reserve(bytes, *this);
  }

  void allocate(Value& output, Shape shape) override {
    auto& slot = static_cast<Slot&>(output);
    check(is_static(shape), "its result has the shape ", shape);
    slot.shape = std::move(shape);
    slot.bytes = slot.byte_size();
    slot.data = slot.block->reserve(slot.bytes, *this);
  }

  void count_iteration() override {
    check(++iterations_ <= limits().loop_iterations, "the model's loops ran past the limit `loop_iterations`, ",
          limits().loop_iterations);
  }

  std::vector<const Value*> run(const Graph& graph, const std::vector<const Value*>& arguments) override {
    ExecutionPlan& plan = *plans_.at(&graph);
    check_input_count(graph, arguments.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      check(arguments[i], "operand ", i, " is missing");
      bind(plan, *graph.inputs()[i], *arguments[i]);
    }
    execute(plan);
    return plan.results;
  }

  ExecutionPlan& prepare(const Graph& graph) {
    if (const auto found = plans_.find(&graph); found != plans_.end()) return *found->second;
    const std::vector<Graph*> graphs = reachable_graphs({const_cast<Graph*>(&graph)});
    for (size_t i = graphs.size(); i--;) {  // callees first, so that a planned graph's callees are planned
      if (plans_.contains(graphs[i])) continue;
      auto plan = std::make_unique<ExecutionPlan>(*graphs[i], *this);
      clear_variables(*plan);
      plans_[graphs[i]] = std::move(plan);
    }
    return *plans_.at(&graph);
  }

  const std::vector<const Value*>& start(const Graph& graph, const std::vector<Array>& inputs,
                                         const Observer& observer) {
    ExecutionPlan& plan = prepare(graph);
    check_input_count(graph, inputs.size());
    strings_.clear();
    unpacked_.clear();
    scratch_used_ = iterations_ = 0;
    observer_ = observer ? &observer : nullptr;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Tensor& input = *graph.inputs()[i];
      if (input.ranked && !shapes_fit(input.shape, inputs[i].shape))
        fail("input ", quote(input.name), " has the shape ", input.shape, ", but was given ", inputs[i].shape);
      bind(plan, input, to_value(inputs[i], unpacked_, strings_));
    }
    execute(plan);
    return plan.results;
  }

  void reset() {
    state_.clear();
    for (const auto& entry : plans_) clear_variables(*entry.second);
  }

  void add_rounding_noise(uint64_t seed, bool sigmoid_from_tanh) { noise_.emplace(seed, sigmoid_from_tanh); }

 private:
  static void check_input_count(const Graph& graph, size_t given) {
    if (given != graph.inputs().size())
      fail("subgraph ", quote(graph.name), " takes ", graph.inputs().size(), " inputs, but was given ", given);
  }

  void clear_variables(ExecutionPlan& plan) {
    for (Slot* variable : plan.variables) {
      allocate(*variable, variable->shape);
      const Quantization* q = variable->quantization();
      const bool offset = q && !q->zero_point.empty() && bit_width(variable->type) == 8;
      std::memset(variable->data, offset ? static_cast<int>(q->zero_point[0]) : 0, variable->bytes);
    }
  }

  void bind(ExecutionPlan& plan, const Tensor& input, const Value& value) {
    if (value.type != input.type) fail("input ", quote(input.name), " is ", input.type, ", but was given ", value.type);
    Slot& slot = plan.slots[input.id()];
    slot.shape = value.shape;
    plan.announce_shape(slot);
    slot.data = value.data;
    slot.list = value.list;
    if (input.is_variable) {  // kernels write to it, and the caller's array is not ours
      slot.data = slot.block->reserve(value.byte_size(), *this);
      if (value.byte_size()) std::memmove(slot.data, value.data, value.byte_size());
    }
  }

  void execute(ExecutionPlan& plan) {
    const size_t scratch_before = scratch_used_;
    count_work(1);
    for (Step& step : plan.steps) {
      try {
        if (!step.is_done) execute(plan, step);
      } catch (const LocatedError&) {
        throw;
      } catch (const Error& error) {
        throw LocatedError(step.call.op.describe() + ": " + error.what());
      } catch (const NeedsData&) {
        throw LocatedError(step.call.op.describe() + ": an operand that decides its shape has no dense data");
      }
      scratch_used_ = scratch_before;
      if (observer_) (*observer_)(step.call.op, step.call.outputs);
    }
  }

  void execute(ExecutionPlan& plan, Step& step) {
    Call& call = step.call;
    const bool sizes_itself = step.def->is(kSizesOwnOutputs);
    if (step.is_stale || call.read_changing_data) size_outputs(plan, step);
    size_t work = step.input_work;
    for (Value* output : call.outputs) {
      if (sizes_itself) break;
      auto& slot = static_cast<Slot&>(*output);
      slot.data = slot.block->reserve(slot.bytes, *this);
      work += slot.bytes / 64;
    }
    if (!step.is_no_op) noise_ ? noise_->run(*step.def, call) : step.def->run(call);
    if (sizes_itself)
      for (Value* output : call.outputs) plan.announce_shape(static_cast<Slot&>(*output));
    step.is_done = step.is_constant;
    count_work(work);
  }

  void size_outputs(ExecutionPlan& plan, Step& step) {
    step.is_stale = true;
    const bool sizes_itself = step.def->is(kSizesOwnOutputs);
    for (const Tensor* output : step.call.op.outputs()) plan.slots[output->id()].type = output->type;
    apply_shape_rule(*step.def, step.call);
    for (Value* output : step.call.outputs) {
      check(output->type == output->tensor->type, "it gives ", output->type, ", but its result is declared as ",
            output->tensor->type);
      if (sizes_itself) continue;
      check(is_static(output->shape), "its result has the shape ", output->shape);
      static_cast<Slot*>(output)->bytes = output->byte_size();
      plan.announce_shape(static_cast<Slot&>(*output));
    }
    step.input_work = 1;
    for (const Value* input : step.call.inputs)
      if (input) step.input_work += input->count() / 256;
    const auto empty = [](const Value* output) { return output->count() == 0; };
    step.is_no_op = !sizes_itself && !step.def->is(kStateful) && !step.call.outputs.empty() &&
                    std::all_of(step.call.outputs.begin(), step.call.outputs.end(), empty);
    step.is_stale = false;
  }

  // Reading the clock after every small operator would show in a streaming call.
  void count_work(size_t work) {
    if ((work_ += work) > 1024) {
      work_ = 0;
      poll_interrupt();
    }
  }

  simd::Engine engine_;  // first, since what kernels pack refers to it
  std::unordered_map<const Graph*, std::unique_ptr<ExecutionPlan>> plans_;
  std::map<std::string, std::shared_ptr<void>> state_;
  std::deque<Block> scratch_;
  StringPool strings_;
  std::vector<Bytes> unpacked_;
  const Observer* observer_ = nullptr;
  std::optional<RoundingNoise> noise_;
  size_t scratch_used_ = 0, work_ = 0;
  int64_t iterations_ = 0;
};

Interpreter::Interpreter(const Model& model, int threads, const std::string& simd_variant) {
  verify(model);
  try {
    machine_ = std::make_unique<Machine>(threads, simd_variant);
  } catch (const std::invalid_argument& error) {
    fail(error.what());
  }
}

Interpreter::~Interpreter() = default;

void Interpreter::prepare(const Graph& graph) { machine_->prepare(graph); }

const std::vector<const Value*>& Interpreter::run(const Graph& graph, const std::vector<Array>& inputs,
                                                  const Observer& observer) {
  return machine_->start(graph, inputs, observer);
}

void Interpreter::reset() { machine_->reset(); }

void Interpreter::add_rounding_noise(uint64_t seed, bool sigmoid_from_tanh) {
  machine_->add_rounding_noise(seed, sigmoid_from_tanh);
}

std::vector<Array> evaluate(const Op& op) {
  check(op.callees.empty(), "an operator that calls a subgraph cannot be evaluated alone");
  Model model;
  Graph& graph = *model.add_graph();
  std::vector<Tensor*> inputs, outputs;
  for (const Tensor* input : op.inputs()) {
    Tensor* copy = inputs.emplace_back(input ? graph.add_tensor(*input) : nullptr);
    if (!input || input->is_stored()) continue;
    const auto known = constant_ints(input);
    if (!known) fail("the value of ", quote(input->name), " is not known");
    copy->data = input->type == TensorType::INT64 ? Bytes::adopt(*known)
                                                  : Bytes::adopt(std::vector<int32_t>(known->begin(), known->end()));
  }
  for (const Tensor* output : op.outputs()) outputs.push_back(graph.add_tensor(*output));
  graph.add_op(op, inputs, outputs);
  graph.set_outputs(outputs);
  Interpreter interpreter(model);
  std::vector<Array> results;
  for (const Value* value : interpreter.run(graph, {})) results.push_back(to_array(*value));
  return results;
}

}  // namespace circleopt
