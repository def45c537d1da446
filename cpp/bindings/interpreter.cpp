// The interpreter, for any thread, on a model that the caller may go on editing.
#include "interpreter/interpreter.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "bindings/bindings.h"
#include "support/limits.h"

namespace circleopt::python {
namespace {

using Key = std::optional<Text>;  // of a signature; none is subgraph 0

class Session {
 public:
  Session(Handle<Model> model, int threads, const Key& variant)
      : original_(std::move(model)), model_(original_->clone()) {
    check(threads >= 1, "threads must be at least 1");
    for (size_t i = 0; i < model_->graphs().size(); ++i) {
      const Graph& graph = *original_->graphs()[i];
      originals_[model_->graphs()[i]] = {graph.tensors(), graph.ops()};
    }
    interpreter_.emplace(*model_, threads, variant.value_or(Text()));
    interpreter_->prepare(model_->main());
  }

  const Handle<Model>& model() const { return original_; }

  py::list run(py::handle inputs, const Key& key, const Interpreter::Observer& observer = nullptr) {
    const Signature* signature = find_signature(key);
    const Graph& graph = signature ? *signature->graph : model_->main();
    std::vector<py::object> given = in_order(inputs, graph, signature);
    std::vector<Array> arrays;
    arrays.reserve(given.size());
    for (size_t i = 0; i < given.size(); ++i)
      arrays.push_back(from_numpy(given[i], graph.inputs()[i]->type, graph.inputs()[i]->name, given[i]));

    std::optional<py::gil_scoped_release> unlocked(std::in_place);
    const ExclusiveUse use(*this);
    const std::vector<const Value*>& results = interpreter_->run(graph, arrays, observer);
    unlocked.reset();
    py::list outputs(results.size());
    for (size_t i = 0; i < results.size(); ++i) outputs[i] = to_numpy(*results[i]);
    return outputs;
  }

  py::list trace(py::handle inputs, const py::function& observer, const Key& key,
                 std::optional<std::vector<const Tensor*>> wanted) {
    if (wanted) std::sort(wanted->begin(), wanted->end());
    return run(inputs, key, [&](const Op& op, const std::vector<Value*>& results) {
      const std::vector<Tensor*>& tensors = originals_.at(&op.graph()).tensors;
      for (size_t i = 0; i < results.size(); ++i) {
        const Value& value = *results[i];
        Tensor* tensor = tensors.at(op.output(i)->id());
        if (value.type == TensorType::VARIANT || value.type == TensorType::RESOURCE) continue;
        if (wanted && !std::binary_search(wanted->begin(), wanted->end(), tensor)) continue;
        const py::gil_scoped_acquire gil;
        observer(handle(original_, tensor), to_numpy(value));
      }
    });
  }

  // An operator that calls subgraphs is charged only for what it does itself.
  py::dict profile(py::handle inputs, const Key& key) {
    using Clock = std::chrono::steady_clock;
    std::unordered_map<const Op*, std::pair<double, int64_t>> costs;
    Clock::time_point last = Clock::now();
    run(inputs, key, [&](const Op& op, const std::vector<Value*>&) {
      const std::chrono::duration<double> taken = Clock::now() - last;
      auto& [seconds, calls] = costs[&op];
      seconds += taken.count();
      ++calls;
      last = Clock::now();
    });
    py::dict out;
    for (const Graph* graph : model_->graphs())
      for (const Op* op = graph->first(); op; op = op->next())
        if (const auto cost = costs.find(op); cost != costs.end())
          out[py::cast(handle(original_, originals_.at(graph).ops.at(op->id())))] = cost->second;
    return out;
  }

  void add_rounding_noise(uint64_t seed, bool sigmoid_from_tanh) {
    interpreter_->add_rounding_noise(seed, sigmoid_from_tanh);
  }

  void reset() {
    const py::gil_scoped_release unlocked;
    const ExclusiveUse use(*this);
    interpreter_->reset();
  }

 private:
  // The sole use of the interpreter. It is taken without the GIL, which whoever has the turn may be waiting for.
  class ExclusiveUse {
   public:
    explicit ExclusiveUse(Session& session) : session_(session) {
      check(session.running_thread_ != std::this_thread::get_id(),
            "an interpreter cannot be used from within its own run");
      if (!session.mutex_.try_lock())
        while (!session.mutex_.try_lock_for(std::chrono::milliseconds(100))) poll_interrupt();
      session.running_thread_ = std::this_thread::get_id();
    }
    ~ExclusiveUse() {
      session_.running_thread_ = std::thread::id();
      session_.mutex_.unlock();
    }

   private:
    Session& session_;
  };

  const Signature* find_signature(const Key& key) const {
    for (const Signature& signature : model_->signatures())
      if (key ? signature.key == *key : signature.graph == &model_->main()) return &signature;
    if (!key) return nullptr;
    std::string keys;
    for (const Signature& signature : model_->signatures()) keys += (keys.empty() ? "" : ", ") + quote(signature.key);
    fail("the model has no signature ", quote(*key), "; it has ", keys.empty() ? "none" : keys);
  }

  static std::vector<py::object> in_order(py::handle inputs, const Graph& graph, const Signature* signature) {
    std::vector<py::object> given;
    if (PyList_Check(inputs.ptr()) || PyTuple_Check(inputs.ptr())) {
      for (py::handle input : inputs) given.push_back(py::reinterpret_borrow<py::object>(input));
    } else if (py::isinstance<py::array>(inputs) || !py::hasattr(inputs, "keys")) {
      given.push_back(py::reinterpret_borrow<py::object>(inputs));
    } else {
      return by_name(inputs, graph, signature);
    }
    const size_t needed = graph.inputs().size();
    check(given.size() == needed, "the model takes ", needed, needed == 1 ? " input" : " inputs", ", but was given ",
          given.size());
    return given;
  }

  static std::vector<py::object> by_name(py::handle inputs, const Graph& graph, const Signature* signature) {
    const std::vector<Tensor*>& tensors = graph.inputs();
    const auto public_name = [&](const Tensor* tensor) -> const std::string& {
      if (signature)
        for (const Signature::Port& port : signature->inputs)
          if (port.tensor == tensor) return port.name;
      return tensor->name;
    };
    std::vector<py::object> given(tensors.size());
    for (py::handle key : inputs) {
      const Text name = py::str(key).cast<Text>();
      auto found = std::find_if(tensors.begin(), tensors.end(), [&](Tensor* t) { return public_name(t) == name; });
      if (found == tensors.end())
        found = std::find_if(tensors.begin(), tensors.end(), [&](Tensor* t) { return t->name == name; });
      if (found == tensors.end()) {
        std::string names;
        for (const Tensor* tensor : tensors) names += (names.empty() ? "" : ", ") + quote(public_name(tensor));
        fail("the model has no input ", quote(name), "; it has ", names.empty() ? "none" : names);
      }
      py::object& slot = given[found - tensors.begin()];
      if (slot) fail("input ", quote(public_name(*found)), " was given twice");
      slot = inputs[key];
    }
    for (size_t i = 0; i < tensors.size(); ++i)
      if (!given[i]) fail("input ", quote(public_name(tensors[i])), " is missing");
    return given;
  }

  // The caller's own tensors and operators, by the ids of their copies.
  struct Originals {
    std::vector<Tensor*> tensors;
    std::vector<Op*> ops;
  };

  Handle<Model> original_;
  std::unique_ptr<Model> model_;
  std::unordered_map<const Graph*, Originals> originals_;
  std::optional<Interpreter> interpreter_;
  std::timed_mutex mutex_;
  std::atomic<std::thread::id> running_thread_;
};

const RegisterBindings kBindings([](py::module_& m) {
  py::class_<Session>(m, "Interpreter")
      .def(py::init<Handle<Model>, int, const Key&>(), "model"_a.none(false), "threads"_a = 1, "variant"_a = py::none())
      .def_property_readonly("model", &Session::model)
      .def(
          "run", [](Session& self, py::handle inputs, const Key& key) { return self.run(inputs, key); }, "inputs"_a,
          "signature"_a = py::none(),
          "Takes a list in the subgraph's order, a dict by name, or the sole array. Returns a list of new arrays.")
      .def("trace", &Session::trace, "inputs"_a, "observer"_a, "signature"_a = py::none(), "tensors"_a = py::none(),
           "Like `run`, and calls `observer(tensor, array)` whenever an operator of any subgraph computes a tensor.")
      .def("profile", &Session::profile, "inputs"_a, "signature"_a = py::none(),
           "Runs once, and returns (seconds, calls) for each operator.")
      .def("reset", &Session::reset, "Forgets variables and all other state.");
  m.def("add_rounding_noise", &Session::add_rounding_noise);
});

}  // namespace
}  // namespace circleopt::python
