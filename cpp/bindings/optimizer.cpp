// The optimizer, and the registry of passes as data.
#include "pipeline/pipeline.h"

#include "bindings/bindings.h"
#include "bindings/optimizer.h"
#include "rewrite/editing.h"
#include "targets/obstacles.h"

namespace circleopt::python {
namespace {

int optimizations_running = 0;  // guarded by the GIL

struct Running {
  Running() { ++optimizations_running; }
  ~Running() { --optimizations_running; }
};

py::tuple run_optimizer(Model& model, const std::vector<Text>& named, const std::vector<Text>& excluded, int level,
                        const OptionValues& options, const std::optional<Text>& target, int64_t fuel,
                        bool keeps_layers) {
  editing::check_editable(model);
  Context context;
  for (const Text& name : named) context.named.push_back(find_pass(name).name);
  for (const Text& name : excluded) context.excluded.push_back(find_pass(name).name);
  context.level = level;
  context.options = options;
  if (target) context.requested_target = &find_target(*target);
  Target keeping;
  if (keeps_layers) {
    keeping = context.target();
    keeping.can.recurrent_layer = true;
    context.requested_target = &keeping;
  }
  context.fuel = fuel;
  {
    const Running running;
    const py::gil_scoped_release unlocked;
    optimize(model, context);
  }
  const Report& report = context.report;
  const py::str kinds[] = {"changed", "declined", "warning"};
  py::list events;
  for (const Event& e : report.events)
    events.append(py::make_tuple(kinds[static_cast<int>(e.kind)], e.pass, e.op, e.tensor, e.subgraph, Text(e.message),
                                 e.is_loop));
  return py::make_tuple(events, py::make_tuple(report.ops_before, report.ops_after),
                        py::make_tuple(report.subgraphs_before, report.subgraphs_after));
}

// What Python may keep of a pass, even after it is unregistered.
struct PassInfo {
  explicit PassInfo(const Pass& pass)
      : name(pass.name),
        help(pass.help),
        effect(kEffects[static_cast<int>(pass.effect)]),
        stage(kStages[static_cast<int>(pass.stage)]),
        in_o1(pass.in_o1),
        aliases(pass.aliases) {
    for (const OptionSpec* option : pass.options) parameters.push_back(*option);
    for (const Guard* guard : pass.guards) guards.emplace_back(guard->condition);
  }

  std::string name, help, effect, stage;
  bool in_o1;
  std::vector<OptionSpec> parameters;
  std::vector<std::string> aliases, guards;
};

const RegisterBindings kBindings([](py::module_& m) {
  py::class_<OptionSpec>(m, "Parameter", "A pass's setting: a flag on the command line, and a key of `options`.")
      .def_readonly("name", &OptionSpec::name)
      .def_readonly("value_name", &OptionSpec::value_name)
      .def_readonly("default", &OptionSpec::default_text)
      .def_readonly("help", &OptionSpec::help)
      .def_readonly("repeats", &OptionSpec::repeats);
  py::class_<OptionValues>(m, "OptionValues", "The options of one optimization, parsed.")
      .def(py::init())
      .def("set", [](OptionValues& self, const Text& name, const Text& value) { self.set(find_option(name), value); });
  m.def("find_option", [](const Text& name) { return find_option(name); });
  m.def("find_target", [](const Text& name) { return find_target(name).name; });
  m.def("format_of_target",
        [](const Text& name) { return find_target(name).dialect == Dialect::kCircle ? "circle" : "tflite"; });
  m.def("target_names", [] {
    std::vector<std::string> names;
    for (const Target* target : file_targets()) names.push_back(target->name);
    return names;
  });
  py::class_<PassInfo>(m, "PassInfo", "A pass, as the registry describes it.")
      .def_readonly("name", &PassInfo::name)
      .def_readonly("help", &PassInfo::help)
      .def_readonly("effect", &PassInfo::effect)
      .def_readonly("stage", &PassInfo::stage)
      .def_readonly("in_o1", &PassInfo::in_o1)
      .def_readonly("parameters", &PassInfo::parameters)
      .def_readonly("aliases", &PassInfo::aliases)
      .def_readonly("guards", &PassInfo::guards)
      .def("__repr__", [](const PassInfo& pass) { return text("<Pass ", pass.name, ": ", pass.help, ">"); });
  m.def(
      "passes",
      [] {
        std::vector<PassInfo> all;
        for (const Pass* pass : all_passes()) all.emplace_back(*pass);
        return all;
      },
      "Every registered pass, by name.");
  m.def(
      "keep_until_exit",
      [](Handle<Model> model) {
        static auto& kept = *new Handle<Model>;
        kept = std::move(model);
      },
      "Spares a process the time that freeing a large graph takes. The model that was kept before is let go.");
  m.def("find_pass", [](const Text& name) { return PassInfo(find_pass(name)); });
  m.def("optimize", run_optimizer, "model"_a, "passes"_a, "excluded"_a, "level"_a, "options"_a, "target"_a, "fuel"_a,
        "keeps_layers"_a, "In place. Returns the events, and the counts of operators and of subgraphs.");
});

}  // namespace

void check_no_optimization_runs() {
  check(optimizations_running == 0, "passes cannot be registered or removed while an optimization runs");
}

}  // namespace circleopt::python
