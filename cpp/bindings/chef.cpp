// Recipes and rule files.
#include "chef/chef.h"

#include "bindings/bindings.h"
#include "chef/rules.h"
#include "support/files.h"

namespace circleopt::python {
namespace {

py::tuple build_recipe(const py::bytes& contents, const Text& file_name, uint64_t seed) {
  BuiltRecipe built = chef(std::string_view(contents), file_name, seed);
  return py::make_tuple(Handle<Model>(std::move(built.model)), built.warnings);
}

py::list judge(const Model& model, const py::bytes& rules, const Text& file_name, std::optional<int64_t> file_size) {
  py::list rows;
  for (const Verdict& v : check_rules(model, std::string_view(rules), file_name, file_size))
    rows.append(py::make_tuple(v.name, v.line, v.statement, v.found, v.ok, v.warning));
  return rows;
}

const RegisterBindings kBindings([](py::module_& m) {
  m.def("chef", build_recipe);
  m.def("to_recipe", to_recipe);
  m.def("check_rules", judge);
  m.def("read_contents", [](py::handle path) { return to_python(read_file(to_path(path))); });
  m.def("write_contents",
        [](py::handle path, const py::bytes& contents) { write_file(to_path(path), {to_bytes(contents)}); });
});

}  // namespace
}  // namespace circleopt::python
