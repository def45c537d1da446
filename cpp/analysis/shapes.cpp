#include "analysis/shapes.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "analysis/index_math.h"
#include "ir/constants.h"
#include "ir/verify.h"
#include "ops/core/op.h"
#include "support/limits.h"

namespace circleopt {
namespace {

constexpr int64_t kMaxKnownElements = 64;

// A shape, or nothing if even the rank is unknown.
using Fact = std::optional<Shape>;

Fact fact_of(const Tensor& tensor) { return tensor.ranked ? Fact(tensor.shape) : std::nullopt; }

// Makes `fact` true of `other` too. Returns whether that changed it.
bool widen(Fact& fact, const Fact& other) {
  if (!fact) return false;
  if (!other || other->size() != fact->size()) {
    fact.reset();
    return true;
  }
  bool changed = false;
  for (size_t i = 0; i < fact->size(); ++i)
    if ((*fact)[i] != (*other)[i] && (*fact)[i] != kUnknown) {
      (*fact)[i] = kUnknown;
      changed = true;
    }
  return changed;
}

bool holds_dims(const TensorInfo& tensor) {
  return (tensor.type == TensorType::INT32 || tensor.type == TensorType::INT64) && !tensor.is_quantized() &&
         tensor.has_static_shape() && element_count(tensor.shape) <= kMaxKnownElements;
}

class Inference {
 public:
  // A local inference sees one part of a model whose facts are already there, and may only widen those of callees.
  explicit Inference(bool local) : local_(local) {}

  void enter_as_declared(Graph& graph) {
    if (!declared_.insert(&graph).second) return;
    for (Tensor* input : graph.inputs()) {
      for (int64_t& dim : input->shape)
        if (dim < 0) dim = graph.model().new_symbol();
      input->known_elements.reset();
    }
    walk(graph);
  }

  void walk(Graph& graph) {
    for (Op* op = graph.first(); op; op = op->next()) {
      if (op->id() % 1024 == 0) poll_interrupt();
      infer(*op, false);
    }
  }

  std::string infer(Op& op, bool fresh) {
    op.is_checked = false;
    // Any operator can be given a table of options that names subgraphs; then we do not know what it means.
    const OpDef* def = op.callees.empty() || op.options.table() == table_of(op.code) ? find_op_def(op) : nullptr;
    const auto unranked = [](const Tensor* input) { return input && !input->ranked; };
    const bool calls = def && !op.callees.empty();
    if (!def || (!calls && std::any_of(op.inputs().begin(), op.inputs().end(), unranked))) {
      keep_declared(op, /*trust_all=*/!def);
      return "";
    }
    try {
      Call& call = bind(op);
      apply_shape_rule(*def, call);
      for (size_t i = 0; i < op.outputs().size(); ++i) {
        if (fresh) op.output(i)->type = call.out(i).type;
        check(call.out(i).type == op.output(i)->type, "it gives ", call.out(i).type, ", but its result is declared as ",
              op.output(i)->type);
      }
      op.is_checked = true;
      if (calls) {
        infer_call(op);
        return "";
      }
      if (op.output()) refine_by_indices(op, call.out().shape);
      for (size_t i = 0; i < op.outputs().size(); ++i) assign(*op.output(i), call.out(i).shape);
      follow_elements(op, *def, call);
    } catch (const NeedsData&) {
      // Its operands were checked only in part.
      keep_declared(op, /*trust_all=*/op.code == OpCode::READ_VARIABLE);
    } catch (const Error& error) {
      op.is_checked = false;
      keep_declared(op, /*trust_all=*/true);
      return error.what();
    }
    return "";
  }

 private:
  // Only a converter that writes signatures tells a dimension that it knows from a placeholder.
  static bool declares_facts(const StoredShape& stored) { return stored.has_rank || !stored.signature.empty(); }

  void assign(Tensor& tensor, const Fact& fact, bool trust_all = false) const {
    tensor.known_elements.reset();
    if (fact && is_static(*fact)) {
      tensor.shape = *fact;
      return void(tensor.ranked = true);
    }
    const Shape declared = tensor.stored.declared();
    const bool trusted = trust_all || declares_facts(tensor.stored);
    Shape shape = fact ? *fact : Shape(declared.size(), kUnknown);
    for (size_t i = 0; i < shape.size(); ++i) {
      if (shape[i] >= 0 || is_symbol(shape[i])) continue;
      if (trusted && declared.size() == shape.size() && declared[i] >= 0) {
        shape[i] = declared[i];
      } else if (local_ && tensor.rank() == shape.size() && is_symbol(tensor.shape[i]) && !tensor.is_input()) {
        shape[i] = tensor.shape[i];  // its value is as it was, and a new symbol would only cause more work
      } else {
        shape[i] = tensor.graph().model().new_symbol();
      }
    }
    const bool handle = tensor.type == TensorType::VARIANT || tensor.type == TensorType::RESOURCE;
    tensor.ranked = fact || !shape.empty() || tensor.stored.has_rank || handle;
    tensor.shape = std::move(shape);
  }

  void keep_declared(Op& op, bool trust_all) {
    for (Tensor* output : op.outputs()) assign(*output, std::nullopt, trust_all);
    for (Graph* callee : op.callees) {
      std::vector<Fact> facts;
      for (const Tensor* input : callee->inputs()) facts.emplace_back(input->stored.declared());
      enter(*callee, facts);
    }
  }

  Call& bind(Op& op) {
    Call& call = call_.emplace(op);
    values_.resize(std::max(values_.size(), op.inputs().size() + op.outputs().size()));
    known_.clear();
    Value* next = values_.data();
    const auto declare = [&](const Tensor* tensor) {
      Value& value = *next++;
      value.type = tensor->type;
      value.shape = tensor->shape;
      value.tensor = tensor;
      value.data = nullptr;
      value.has_data = value.is_constant = false;
      return &value;
    };
    call.inputs.reserve(op.inputs().size());
    for (const Tensor* input : op.inputs()) {
      Value* value = input ? declare(input) : nullptr;
      call.inputs.push_back(value);
      if (!input) continue;
      if (input->is_constant() && bit_width(input->type) >= 8) {
        value->data = const_cast<uint8_t*>(input->data.data());
        value->has_data = value->is_constant = true;
      } else if (input->known_elements) {
        const std::vector<int64_t>& known = *input->known_elements;
        const Bytes& data = known_.emplace_back(input->type == TensorType::INT64
                                                    ? Bytes::adopt(known)
                                                    : Bytes::adopt(std::vector<int32_t>(known.begin(), known.end())));
        value->data = const_cast<uint8_t*>(data.data());
        value->has_data = value->is_constant = std::none_of(known.begin(), known.end(), is_symbol);
      }
    }
    for (const Tensor* output : op.outputs()) call.outputs.push_back(declare(output));
    return call;
  }

  // Shape arithmetic: symbols start at SHAPE, and pass through the kernels that only move elements.
  void follow_elements(Op& op, const OpDef& def, Call& call) {
    if (op.outputs().empty() ||
        !std::all_of(op.outputs().begin(), op.outputs().end(), [](auto* t) { return holds_dims(*t); }))
      return;
    if (op.code == OpCode::SHAPE) {
      const Shape& dims = op.input(0)->shape;
      const auto nameable = [](int64_t dim) { return is_symbol(dim) || (dim >= 0 && dim <= INT32_MAX); };
      if (std::all_of(dims.begin(), dims.end(), nameable)) op.output()->known_elements = dims;
      return;
    }
    const bool keeps_symbols = def.is(kMovesData) || op.code == OpCode::CAST;
    if (!def.run || def.is(kSizesOwnOutputs) || op.activation() != Activation::NONE) return;
    if (!keeps_symbols && !def.is(kElementwise) && op.code != OpCode::REDUCE_PROD) return;
    for (size_t i = 0; i < op.inputs().size(); ++i) {
      if (!call.has(i)) continue;
      const Value& input = call.in(i);
      if (!holds_dims(*op.input(i)) || (!input.has_data && !op.input(i)->known_elements)) return;
      if (!input.has_data && !(keeps_symbols && (i == 0 || def.is(kMovesAllOperands)))) return;
      if (input.has_data && has_symbol(input)) return;  // a constant that would pass for one
    }
    for (const Value* output : call.outputs)
      if (!is_static(output->shape)) return;
    run_on_elements(op, def, call, keeps_symbols);
  }

  static bool has_symbol(const Value& value) {
    const std::vector<int64_t> elements = widen_ints(value.type, value.data, value.count());
    return std::any_of(elements.begin(), elements.end(), is_symbol);
  }

  // Enough of a runtime for kernels on a few integers.
  struct SmallRuntime : Runtime {
    std::deque<std::vector<int64_t>> blocks;
    void* scratch(size_t bytes) override { return blocks.emplace_back(bytes / 8 + 1).data(); }
    simd::Engine& engine() override { throw NeedsData(); }
    StringPool& strings() override { throw NeedsData(); }
    void allocate(Value&, Shape) override { throw NeedsData(); }
    std::vector<const Value*> run(const Graph&, const std::vector<const Value*>&) override { throw NeedsData(); }
    void count_iteration() override {}
    std::shared_ptr<void>& state(const std::string&) override { throw NeedsData(); }
  };

  static void run_on_elements(Op& op, const OpDef& def, Call& call, bool keeps_symbols) {
    SmallRuntime runtime;
    call.runtime = &runtime;
    for (Value* output : call.outputs) output->data = runtime.scratch(output->byte_size());
    try {
      def.run(call);
    } catch (const NeedsData&) {
      return;
    } catch (const Error&) {
      return;  // it fails when the model runs, if it is reached
    }
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      const Value& output = call.out(i);
      std::vector<int64_t> elements = widen_ints(output.type, output.data, output.count());
      const auto wide = [](int64_t element) { return element < INT32_MIN || element > INT32_MAX; };
      if (std::none_of(elements.begin(), elements.end(), wide) && (keeps_symbols || !has_symbol(output)))
        op.output(i)->known_elements = std::move(elements);
    }
  }

  // A callee's facts hold for all of its calls, so they only widen, and it is walked again only when they do.
  void enter(Graph& graph, const std::vector<Fact>& given) {
    if (declared_.contains(&graph)) return;
    const auto [entry, first] = arguments_.try_emplace(&graph, given);
    std::vector<Fact>& facts = entry->second;
    bool changed = first;
    for (size_t i = 0; i < facts.size(); ++i) {
      changed |= widen(facts[i], given[i]);
      if (first && local_) widen(facts[i], fact_of(*graph.inputs()[i]));
    }
    if (!changed) return;
    for (size_t i = 0; i < facts.size(); ++i) assign(*graph.inputs()[i], facts[i]);
    walk(graph);
  }

  // What a callee returns, in the terms of its caller: other symbols than the arguments' differ from call to call.
  std::vector<Fact> results(Graph& graph, const std::vector<Fact>& arguments) {
    enter(graph, arguments);
    std::unordered_set<int64_t> shared;
    for (const Fact& argument : arguments)
      if (argument) shared.insert(argument->begin(), argument->end());
    std::vector<Fact> facts;
    for (const Tensor* output : graph.outputs()) {
      Fact& fact = facts.emplace_back(declared_.contains(&graph) ? std::nullopt : fact_of(*output));
      if (fact)
        for (int64_t& dim : *fact)
          if (dim < 0 && !shared.contains(dim)) dim = kUnknown;
    }
    return facts;
  }

  void infer_call(Op& op) {
    std::vector<Fact> facts;
    for (size_t i = op.code == OpCode::IF; i < op.inputs().size(); ++i)
      if (op.input(i)) facts.push_back(fact_of(*op.input(i)));
    if (op.code == OpCode::WHILE) {
      for (bool changed = true; changed;) {
        changed = false;
        const std::vector<Fact> next = results(*op.callees[1], facts);
        for (size_t i = 0; i < facts.size(); ++i) changed |= widen(facts[i], next[i]);
      }
      enter(*op.callees[0], facts);
    } else if (op.code == OpCode::IF) {
      const std::vector<Fact> otherwise = results(*op.callees[1], facts);
      facts = results(*op.callees[0], facts);
      for (size_t i = 0; i < facts.size(); ++i) widen(facts[i], otherwise[i]);
    } else {
      facts = results(*op.callees[0], op.code == OpCode::CALL_ONCE ? std::vector<Fact>() : facts);
    }
    for (size_t i = 0; i < op.outputs().size(); ++i) assign(*op.output(i), facts.at(i));
  }

  bool local_;
  std::unordered_set<Graph*> declared_;
  std::unordered_map<Graph*, std::vector<Fact>> arguments_;
  std::optional<Call> call_;
  std::vector<Value> values_;
  std::vector<Bytes> known_;
};

// Whether `op`, or an operator that it calls, has a trait. One that we do not know may have any.

}  // namespace

void infer_shapes(Model& model) {
  Inference inference(/*local=*/false);
  const std::vector<Graph*> entries = model.entry_graphs();
  const std::unordered_set<Graph*> is_entry(entries.begin(), entries.end());
  // Callees first: an entry that is also called keeps the inputs that its users know.
  const std::vector<Graph*> live = reachable_graphs(entries);
  for (size_t i = live.size(); i--;)
    if (is_entry.contains(live[i])) inference.enter_as_declared(*live[i]);
}

void infer_graph(Graph& graph) { Inference(/*local=*/true).walk(graph); }

std::string infer_op(Op& op, bool fresh) { return Inference(/*local=*/true).infer(op, fresh); }

}  // namespace circleopt
