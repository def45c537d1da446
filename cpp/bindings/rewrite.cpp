// The builder, patterns, and passes that are written in Python.
#include <algorithm>

#include "bindings/bindings.h"
#include "bindings/optimizer.h"
#include "ir/verify.h"
#include "rewrite/editing.h"
#include "rewrite/pass.h"
#include "support/limits.h"

namespace circleopt::python {
namespace {

using editing::check_member;
using editing::check_ready;

// A model that is being optimized is one that Python holds.
template <class T>
Handle<T> held(Model& model, const T* part) {
  return handle(py::cast(&model, py::return_value_policy::reference).cast<Handle<Model>>(), const_cast<T*>(part));
}

// "ADD", or "CUSTOM(Erf)".
OpInfo parse_operator(const std::string& name) {
  constexpr std::string_view kOpening = "CUSTOM(";
  if (!name.starts_with(kOpening) || !name.ends_with(')')) return Builder::info(parse_op_code(name));
  OpInfo info = Builder::info(OpCode::CUSTOM);
  info.custom_code = name.substr(kOpening.size(), name.size() - kOpening.size() - 1);
  return info;
}

Shape to_shape(const std::vector<std::optional<int64_t>>& dims) {
  check(static_cast<int64_t>(dims.size()) <= limits().rank, "a rank of ", dims.size(), " is past the limit `rank`");
  Shape shape;
  for (const auto& dim : dims) shape.push_back(std::max(dim.value_or(kUnknown), kUnknown));
  element_count(shape);
  return shape;
}

struct TensorSpec {
  TensorInfo info;
};

TensorInfo to_info(py::handle like) {
  if (py::isinstance<TensorSpec>(like)) return like.cast<const TensorSpec&>().info;
  check(py::isinstance<Tensor>(like), "`like` takes a Tensor or a TensorSpec");
  const Tensor& tensor = like.cast<const Tensor&>();
  return {.type = tensor.type,
          .shape = tensor.shape,
          .ranked = tensor.ranked,
          .quantization = portable(tensor.quantization.get())};
}

// Python's builder: one of its own, or a rule's Rewriter for as long as the rule runs.
class OpBuilder {
 public:
  OpBuilder(Handle<Graph> graph, Op* before, const std::string& stem)
      : graph_(std::move(graph)), before_(before), own_(std::in_place, *graph_, before, stem) {
    check(!before || &before->graph() == graph_.get(), "`before` must be an operator of the same subgraph");
  }
  OpBuilder(Handle<Graph> graph, Op& root, Rewriter& rewriter)
      : graph_(std::move(graph)), before_(&root), rewriter_(&rewriter) {}

  const Handle<Graph>& graph() const { return graph_; }
  void expire() { rewriter_ = nullptr; }

  Rewriter& rewriter() const {
    check(rewriter_, own_ ? "only a rule's builder can do this" : "a rule's builder lasts only until the rule returns");
    return *rewriter_;
  }

  Builder& builder() {
    if (!own_) return rewriter();
    before_ ? editing::check_editable(*before_) : editing::check_editable(*graph_);
    return *own_;
  }

  Tensor* operand(py::handle given) {
    if (given.is_none()) return nullptr;
    if (!py::isinstance<Tensor>(given)) return constant(given, py::none(), nullptr, {});
    Tensor* tensor = given.cast<Tensor*>();
    builder();
    check_member(*graph_, tensor);
    check_ready(*tensor, before_);
    return tensor;
  }

  Tensor* required(py::handle given) {
    check(!given.is_none(), "a tensor is needed, not None");
    return operand(given);
  }

  std::vector<Tensor*> operands(const py::iterable& given) {
    std::vector<Tensor*> out;
    for (py::handle item : given) out.push_back(operand(item));
    return out;
  }

  Tensor* constant(py::handle given, const py::object& dtype, const Quantization* quantization, const Text& name) {
    const TensorType type =
        to_type(dtype.is_none() ? py::module_::import("circleopt._model.arrays").attr("constant_dtype")(given) : dtype);
    py::object keep;
    std::vector<Bytes> unpacked;
    StringPool strings;
    const Array view = from_numpy(given, type, name.empty() ? Text("constant") : name, keep);
    Array array = to_array(to_value(view, unpacked, strings));
    return builder().tensor(
        {.name = name, .type = type, .shape = array.shape, .data = array.data, .quantization = portable(quantization)});
  }

  // `outputs` is their number, or what each is like.
  std::vector<Tensor*> op(OpInfo info, const py::iterable& inputs, py::handle outputs) {
    editing::check_callees(graph_->model(), info.callees);
    for (const Graph* callee : reachable_graphs(info.callees))
      check(callee != graph_.get(), "a subgraph cannot call itself");
    const std::vector<Tensor*> tensors = operands(inputs);
    if (py::isinstance<py::int_>(outputs)) {
      constexpr int kMaximum = 1 << 20;
      check(outputs >= py::int_(0) && outputs <= py::int_(kMaximum), "an operator has from 0 to ", kMaximum,
            " outputs");
      return builder().op_n(std::move(info), tensors, outputs.cast<size_t>());
    }
    std::vector<TensorInfo> likes;
    for (py::handle like : outputs) likes.push_back(to_info(like));
    return builder().add(std::move(info), tensors, std::move(likes))->outputs();
  }

 private:
  Handle<Graph> graph_;
  Op* before_;
  std::optional<Builder> own_;
  Rewriter* rewriter_ = nullptr;
};

size_t axis_of(const Tensor* x, int64_t axis) { return normalize_axis(axis, x->rank()); }

void bind_builder(py::module_& m) {
  using Dims = std::vector<std::optional<int64_t>>;
  py::class_<TensorSpec>(m, "TensorSpec", "What a new operator's output is like, where its operands do not tell.")
      .def(py::init([](py::handle dtype, const std::optional<Dims>& shape, const Quantization* quantization,
                       const Text& name) {
             return TensorSpec{{.name = name,
                                .type = to_type(dtype),
                                .shape = to_shape(shape.value_or(Dims())),
                                .ranked = shape.has_value(),
                                .quantization = portable(quantization)}};
           }),
           "dtype"_a, "shape"_a = py::none(), "quantization"_a = py::none(), "name"_a = "");

  using B = OpBuilder;
  py::class_<B, Handle<B>>(m, "OpBuilder", "Adds operators and constants to a subgraph, with their shapes inferred.")
      .def_property_readonly("subgraph", &B::graph)
      .def(
          "input",
          [](B& b, const Text& name, const Dims& shape, py::handle dtype, const Quantization* quantization) {
            editing::check_editable(*b.graph());
            Tensor* input = b.builder().tensor({.name = name,
                                                .type = to_type(dtype),
                                                .shape = to_shape(shape),
                                                .quantization = portable(quantization)});
            for (int64_t& dim : input->shape) dim = dim < 0 ? b.graph()->model().new_symbol() : dim;
            std::vector<Tensor*> inputs = b.graph()->inputs();
            inputs.push_back(input);
            editing::set_inputs(*b.graph(), inputs);
            return handle(b.graph(), input);
          },
          "name"_a, "shape"_a, "dtype"_a = "float32", "quantization"_a = py::none())
      .def(
          "constant",
          [](B& b, py::handle array, const py::object& dtype, const Quantization* quantization, const Text& name) {
            return handle(b.graph(), b.constant(array, dtype, quantization, name));
          },
          "array"_a, "dtype"_a = py::none(), "quantization"_a = py::none(), "name"_a = "")
      .def(
          "op",
          [](B& b, const Text& code, const py::args& inputs, const py::object& like, const py::kwargs& options) {
            OpInfo info = parse_operator(code);
            set_options(info, options);
            const py::object outputs = like.is_none() ? py::object(py::int_(1)) : py::make_tuple(like);
            return handle(b.graph(), b.op(std::move(info), inputs, outputs).at(0));
          },
          "code"_a, "like"_a = py::none())
      .def(
          "op_n",
          [](B& b, const Text& code, const py::args& inputs, py::handle outputs, std::vector<Graph*> callees,
             const py::bytes& custom_options, const py::kwargs& options) {
            OpInfo info = parse_operator(code);
            set_options(info, options);
            info.callees = std::move(callees);
            info.custom_options = to_bytes(custom_options);
            return handles(b.graph(), b.op(std::move(info), inputs, outputs));
          },
          "code"_a, "outputs"_a, "callees"_a = py::tuple(), "custom_options"_a = py::bytes())
      .def(
          "copy",
          [](B& b, const Op& original, const py::args& inputs, const py::object& like, const py::kwargs& options) {
            OpInfo info = original;
            info.version = info.code == OpCode::CUSTOM ? info.version : 0;
            if (!options.empty()) set_options(info, options);
            const py::object outputs =
                like.is_none() ? handles(held(original.graph().model(), &original), original.outputs()) : like;
            const std::vector<Tensor*> results = b.op(std::move(info), inputs, outputs);
            for (const Tensor* intermediate : original.intermediates)
              b.builder().made_ops().back()->intermediates.push_back(b.graph()->add_tensor(*intermediate));
            return handles(b.graph(), results);
          },
          "operator"_a, "outputs"_a = py::none())
      .def(
          "identity", [](B& b, py::handle x) { return handle(b.graph(), b.builder().identity(b.required(x))); }, "x"_a)
      .def(
          "reshape",
          [](B& b, py::handle x, const Dims& shape) {
            return handle(b.graph(), b.builder().reshape(b.required(x), to_shape(shape)));
          },
          "x"_a, "shape"_a)
      .def(
          "transpose",
          [](B& b, py::handle x, std::vector<int64_t> order) {
            Tensor* tensor = b.required(x);
            for (int64_t& axis : order) axis = static_cast<int64_t>(axis_of(tensor, axis));
            std::vector<int64_t> sorted = order;
            std::sort(sorted.begin(), sorted.end());
            check(order.size() == tensor->rank() && std::adjacent_find(sorted.begin(), sorted.end()) == sorted.end(),
                  "the order must name each axis once");
            return handle(b.graph(), b.builder().transpose(tensor, order));
          },
          "x"_a, "order"_a)
      .def(
          "slice",
          [](B& b, py::handle x, int64_t axis, int64_t begin, int64_t size) {
            Tensor* tensor = b.required(x);
            return handle(b.graph(), b.builder().slice(tensor, axis_of(tensor, axis), begin, size));
          },
          "x"_a, "axis"_a, "begin"_a, "size"_a)
      .def(
          "concat",
          [](B& b, const py::iterable& parts, int64_t axis) {
            std::vector<Tensor*> tensors;
            for (py::handle part : parts) tensors.push_back(b.required(part));
            check(!tensors.empty(), "there is nothing to concatenate");
            return handle(b.graph(), b.builder().concat(tensors, axis));
          },
          "parts"_a, "axis"_a)
      .def(
          "split",
          [](B& b, py::handle x, int64_t axis, uint16_t parts) {
            Tensor* tensor = b.required(x);
            check(parts > 0, "there must be at least one part");
            return handles(b.graph(), b.builder().split(tensor, axis_of(tensor, axis), parts));
          },
          "x"_a, "axis"_a, "parts"_a)
      .def(
          "dim",
          [](B& b, py::handle x, int64_t axis) {
            Tensor* tensor = b.required(x);
            return handle(b.graph(), b.builder().dim(tensor, axis_of(tensor, axis)));
          },
          "x"_a, "axis"_a)
      .def(
          "replace",
          [](B& b, Tensor& old, Tensor& value) {
            Rewriter& rewriter = b.rewriter();
            check_member(*b.graph(), &old);
            check_member(*b.graph(), &value);
            for (const Use& use : old.uses())
              if (use.op != value.producer()) check_ready(value, use.op);
            rewriter.replace(&old, &value);
          },
          "old"_a, "value"_a)
      .def("warn", [](B& b, const Text& message) { b.rewriter().warn(message); }, "message"_a);

  const py::object subgraph = m.attr("Subgraph");
  const auto make = [](Handle<Graph> graph, Op* before, const Text& stem) {
    return std::make_shared<B>(std::move(graph), before, stem);
  };
  subgraph.attr("builder") =
      py::cpp_function(make, py::is_method(subgraph), py::name("builder"), "before"_a = py::none(), "stem"_a = "",
                       "A builder that inserts before an operator, or at the end. New tensors are named after `stem`.");
}

// Matching recurses once for each node, so their number is bounded.
Pattern bounded(Pattern pattern) {
  constexpr size_t kMaxNodes = 1000;
  std::vector<const Pattern*> nodes = {&pattern};
  for (size_t i = 0; i < nodes.size(); ++i)
    for (const Pattern& operand : nodes[i]->operands) nodes.push_back(&operand);
  check(nodes.size() <= kMaxNodes, "a pattern may have at most ", kMaxNodes, " parts");
  return pattern;
}

void bind_patterns(py::module_& m) {
  py::class_<Pattern>(m, "Pattern", "Shaped like the expression that it matches. Each method gives a new pattern.")
      .def("named", &Pattern::as, "name"_a)
      .def(
          "where",
          [](const Pattern& self, py::function holds) {
            return self.where([shared = share(std::move(holds))](const Tensor& tensor) {
              const py::gil_scoped_acquire gil;
              return bool(py::bool_((*shared)(held(tensor.graph().model(), &tensor))));
            });
          },
          "holds"_a)
      .def("or_absent", &Pattern::or_absent)
      .def("with_activation", &Pattern::with_activation)
      .def("with_quantized", &Pattern::with_quantized)
      .def("shared", &Pattern::shared)
      .def_static("any", pattern::any)
      .def_static("constant", pattern::constant)
      .def_static("float_constant", pattern::float_constant)
      .def_static("scalar", pattern::scalar)
      .def_static("either",
                  [](std::vector<Pattern> alternatives) { return bounded(pattern::either(std::move(alternatives))); })
      .def_static("op", [](const std::vector<Text>& names, std::vector<Pattern> operands) {
        std::vector<OpCode> codes;
        for (const Text& name : names) {
          const OpInfo info = parse_operator(name);
          if (!info.custom_code.empty() && names.size() == 1)
            return bounded(pattern::custom(info.custom_code, std::move(operands)));
          check(info.custom_code.empty(), "a custom operator needs a pattern of its own: join them with `either`");
          codes.push_back(info.code);
        }
        return bounded(pattern::op_among(std::move(codes), std::move(operands)));
      });
}

py::object target_name(const Context& context) {
  return context.requested_target ? py::cast(context.requested_target->name) : py::none();
}

// `rewrite(operators, captures, builder, target)` gives (kind, values, message).
Rule python_rule(Pattern pattern, py::function function, bool may_retype) {
  const auto rewrite = [shared = share(std::move(function))](const Match& match, Rewriter& rewriter) -> Outcome {
    const py::gil_scoped_acquire gil;
    Op& root = match.root();
    const Handle<Graph> graph = held(root.graph().model(), &root.graph());
    const editing::RuleScope scope(graph->model());
    const auto builder = std::make_shared<OpBuilder>(graph, root, rewriter);
    const std::shared_ptr<void> expiry(nullptr, [&](void*) { builder->expire(); });
    py::dict captures;
    for (const auto& [name, tensor] : match.captures()) captures[py::cast(name)] = handle(graph, tensor);
    const py::tuple answer = (*shared)(handles(graph, match.ops()), captures, builder, target_name(rewriter.context));
    const auto kind = answer[0].cast<std::string>();
    const Text message = answer[2].cast<Text>();
    if (kind == "skip") return rewriter.replacements.empty() ? skip() : edited().saying(message);
    if (kind == "decline") return decline(message);
    return Outcome(answer[1].cast<std::vector<Tensor*>>()).saying(message);
  };
  return {std::move(pattern), rewrite, may_retype};
}

// `function(model, target)` gives a list of (kind, operator or None, message).
auto python_run(std::string name, py::function function) {
  return [name, shared = share(std::move(function))](Model& model, Context& context) {
    if (context.fuel == 0) return;
    const py::gil_scoped_acquire gil;
    const py::list events = (*shared)(held(model, &model), target_name(context));
    for (py::handle event : events) {
      const auto [kind, op, message] = event.cast<std::tuple<std::string, const Op*, Text>>();
      if (kind == "changed") context.changed(name, op, message);
      if (kind == "declined") context.declined(name, op, message);
      if (kind == "warning") context.warn(name, op, message);
    }
  };
}

template <class Enum, size_t kCount>
Enum parse_word(const char* what, const char* const (&words)[kCount], const std::string& word) {
  std::string all;
  for (size_t i = 0; i < kCount; ++i) {
    if (word == words[i]) return static_cast<Enum>(i);
    all += (i ? ", " : "") + quote(words[i]);
  }
  fail("there is no ", what, " ", quote(word), "; it is one of ", all);
}

void register_pass(const std::string& name, const Text& help, const Text& effect, const Text& stage,
                   const std::optional<Pattern>& pattern, py::function function, bool may_retype, bool replaces) {
  check_no_optimization_runs();
  Pass pass{.name = name,
            .help = help,
            .effect = parse_word<Pass::Effect>("effect", kEffects, effect),
            .stage = parse_word<Pass::Stage>("stage", kStages, stage)};
  if (pattern) {
    pass.rules = [rule = python_rule(*pattern, std::move(function), may_retype)] { return std::vector<Rule>{rule}; };
  } else {
    pass.run = python_run(name, std::move(function));
  }
  if (replaces) unregister_pass(name);
  const RegisterPass registration(std::move(pass));
}

const RegisterBindings kBindings([](py::module_& m) {
  bind_builder(m);
  bind_patterns(m);
  m.def("register_pass", register_pass);
  m.def("unregister_pass", [](const Text& name) {
    check_no_optimization_runs();
    unregister_pass(name);
  });
  m.def("edit_count", editing::edit_count);
  m.def("check_replacement", [](const Op& root, const Tensor& value) {
    check_member(root.graph(), &value);
    check_ready(value, &root);
  });
});

}  // namespace
}  // namespace circleopt::python
