#include "ir/verify.h"

#include <algorithm>
#include <unordered_map>

#include "ir/constants.h"
#include "support/limits.h"

namespace circleopt {
namespace {

void verify_tensor(const Tensor& tensor) {
  if (static_cast<int64_t>(tensor.rank()) > limits().rank)
    fail("its rank is ", tensor.rank(), ", and the limit `rank` is ", limits().rank);
  const int64_t count = element_count(tensor.shape);
  if (!tensor.is_constant() || tensor.data.empty()) return;
  if (tensor.type == TensorType::STRING) {
    const size_t held = decode_strings(tensor.data).size();
    check(static_cast<int64_t>(held) == count, "it holds ", held, " strings, but its shape is ", tensor.shape);
  } else if (const int bits = bit_width(tensor.type)) {
    check(count >= 0, "it is a constant, but its shape is ", tensor.shape);
    const size_t needed = (count * bits + 7) / 8;
    check(tensor.data.size() == needed, "it holds ", tensor.data.size(), " bytes, but ", tensor.type, " ", tensor.shape,
          " needs ", needed);
  }
}

void verify_callees(const Op& op) {
  size_t minimum = 0;
  bool any_number = false;
  if (const TableDef* table = op.options.table())
    for (const FieldDef& field : table->fields)
      if (field.names_subgraphs) field.is_vector ? any_number = true : ++minimum;
  if (op.callees.size() != minimum && !any_number)
    fail(op.describe(), " names ", op.callees.size(), " subgraphs, and its options hold ", minimum);
}

void verify_graph(const Graph& graph) {
  for (const Tensor* tensor : graph.tensors()) {
    try {
      verify_tensor(*tensor);
    } catch (const Error& error) {
      fail("tensor ", quote(tensor->name), ": ", error.what());
    }
  }
  std::vector<bool> done(graph.op_capacity());
  for (const Op* op = graph.first(); op; op = op->next()) {
    for (const Tensor* input : op->inputs())
      if (input && input->producer() && !done[input->producer()->id()])
        fail(op->describe(), " reads ", quote(input->name),
             " before it is computed: a cycle, or operators out of order");
    for (const Tensor* output : op->outputs())
      if (output->is_input()) fail(op->describe(), " writes to an input of its subgraph");
    verify_callees(*op);
    done[op->id()] = true;
  }
}

class CallWalk {
 public:
  // The depth of the calls below `graph`. The recursion is as deep as the limit at most.
  int64_t visit(Graph* graph, int64_t above) {
    const auto [entry, fresh] = depths_.try_emplace(graph, kOpen);
    int64_t& known = entry->second;
    if (!fresh && known == kOpen) fail("subgraph ", graph->model().index_of(*graph), " calls itself");
    check(above + (fresh ? 0 : known) <= limits().subgraph_depth,
          "subgraphs are nested deeper than the limit `subgraph_depth`, ", limits().subgraph_depth);
    if (!fresh) return known;
    int64_t depth = 0;
    for (const Op* op = graph->last(); op; op = op->previous())
      for (size_t i = op->callees.size(); i--;) depth = std::max(depth, 1 + visit(op->callees[i], above + 1));
    finished.push_back(graph);
    return known = depth;
  }

  std::vector<Graph*> finished;

 private:
  static constexpr int64_t kOpen = -1;
  std::unordered_map<Graph*, int64_t> depths_;
};

}  // namespace

std::vector<Graph*> reachable_graphs(const std::vector<Graph*>& roots) {
  // A model's only subgraph calls nothing, as verify() has checked, and walking a large one takes a while.
  if (roots.size() == 1 && roots[0]->model().graphs().size() == 1) return roots;
  CallWalk walk;
  for (size_t i = roots.size(); i--;) walk.visit(roots[i], 0);
  return {walk.finished.rbegin(), walk.finished.rend()};
}

void verify(const Model& model) {
  check(!model.graphs().empty(), "the model has no subgraph");
  for (size_t i = 0; i < model.graphs().size(); ++i) {
    try {
      verify_graph(*model.graphs()[i]);
    } catch (const Error& error) {
      fail("subgraph ", i, ": ", error.what());
    }
  }
  CallWalk walk;
  for (Graph* graph : model.graphs()) walk.visit(graph, 0);
}

}  // namespace circleopt
