// What quantization needs beyond the editing API.
#include <string_view>
#include <unordered_map>

#include "bindings/bindings.h"
#include "rewrite/editing.h"

namespace circleopt::python {
namespace {

// A file stores data once only if its tensors hold the very same bytes.
void share_equal_data(Model& model) {
  editing::check_editable(model);
  std::unordered_map<std::string_view, Bytes> known;
  for (const Graph* graph : model.graphs())
    for (Tensor* tensor : graph->tensors())
      if (tensor->is_constant() && !tensor->data.empty())
        tensor->data = known.try_emplace(tensor->data.view(), tensor->data).first->second;
}

const RegisterBindings kBindings([](py::module_& m) {
  m.def("share_equal_data", share_equal_data, "Makes constants with equal bytes, in any subgraphs, share one buffer.");
});

}  // namespace
}  // namespace circleopt::python
