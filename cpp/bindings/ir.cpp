// Models and their parts: walking, editing, loading and saving.
#include <cstring>

#include "analysis/effects.h"
#include "analysis/shapes.h"
#include "bindings/bindings.h"
#include "format/format.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "ops/tensor/sparse.h"
#include "pipeline/pipeline.h"
#include "rewrite/editing.h"
#include "support/files.h"

namespace circleopt::python {
namespace {

using editing::check_editable;

template <class T>
using Class = py::class_<T, Handle<T>>;

py::object read_only(const py::dict& entries) {
  return py::reinterpret_steal<py::object>(PyDictProxy_New(entries.ptr()));
}

template <class Dims>
py::tuple dimensions(const Dims& dims) {
  py::list out;
  for (int64_t dim : dims) out.append(std::max(dim, kUnknown));
  return py::tuple(out);
}

py::array constant_array(const Tensor& tensor) {
  if (!tensor.is_stored()) fail(quote(tensor.name), " is not a constant");
  if (tensor.compression != CompressionType::NONE) fail(quote(tensor.name), " is compressed");
  const Array stored{tensor.type, tensor.shape, tensor.sparsity ? densify(tensor) : tensor.data};
  std::vector<Bytes> keep;
  StringPool strings;
  const Value value = to_value(stored, keep, strings);
  py::array out;
  if (keep.empty() && !stored.data.empty()) {
    const py::capsule owner(new Bytes(stored.data), [](void* held) { delete static_cast<Bytes*>(held); });
    out = py::array(dtype_of(value.type), value.shape, value.data, owner);
  } else {
    out = to_numpy(value);
  }
  out.attr("setflags")("write"_a = false);
  return out;
}

void bind_quantization(Class<Quantization>& bound) {
  const auto make = [](std::vector<float> scale, std::optional<std::vector<int64_t>> zero_point, int32_t axis,
                       std::vector<float> min, std::vector<float> max) {
    if (!zero_point) zero_point.emplace(scale.size());
    check(zero_point->size() == scale.size(), "there must be a zero point for each scale");
    return Quantization{std::move(min), std::move(max), std::move(scale), std::move(*zero_point), axis};
  };
  bound
      .def(py::init(make), "scale"_a, "zero_point"_a = py::none(), "axis"_a = 0, "min"_a = py::tuple(),
           "max"_a = py::tuple())
      .def_readonly("scale", &Quantization::scale)
      .def_readonly("zero_point", &Quantization::zero_point)
      .def_readonly("axis", &Quantization::quantized_dimension)
      .def_readonly("min", &Quantization::min)
      .def_readonly("max", &Quantization::max)
      .def(
          "__eq__", [](const Quantization& a, const Quantization& b) { return a == b; }, py::is_operator())
      .def("__repr__", [](const Quantization& q) {
        return py::str("Quantization(scale={}, zero_point={}, axis={})")
            .format(q.scale, q.zero_point, q.quantized_dimension);
      });
}

void bind_tensor(Class<Tensor>& bound) {
  using Self = const Handle<Tensor>&;
  bound.def_property_readonly("subgraph", [](Self t) { return handle(t, &t->graph()); })
      .def_property_readonly("id", &Tensor::id)
      .def_property(
          "name", [](const Tensor& t) { return Text(t.name); },
          [](Tensor& t, const Text& name) { check_editable(t.graph()), t.name = name; })
      .def_property(
          "type", [](const Tensor& t) { return name_of(t.type); },
          [](Tensor& t, py::handle type) { editing::set_type(t, to_type(type)); })
      .def_property_readonly("dtype", [](const Tensor& t) { return dtype_of(t.type); })
      .def_property(
          "shape", [](const Tensor& t) { return dimensions(t.shape); }, editing::set_shape)
      .def_property_readonly("default_shape", [](const Tensor& t) { return dimensions(t.shape_to_store().shape); })
      .def_property(
          "quantization",
          [](const Tensor& t) { return t.quantization ? std::make_shared<Quantization>(*t.quantization) : nullptr; },
          [](Tensor& t, const Quantization* given) {
            check_editable(t.graph());
            t.quantization = portable(given);
          })
      .def_property_readonly("producer", [](Self t) { return handle(t, t->producer()); })
      .def_property_readonly("uses",
                             [](Self t) {
                               py::list out;
                               for (const Use& use : t->uses())
                                 out.append(py::make_tuple(handle(t, use.op), use.index));
                               return out;
                             })
      .def_property_readonly("is_input", &Tensor::is_input)
      .def_property_readonly("is_output", &Tensor::is_output)
      .def_property_readonly("is_constant", &Tensor::is_stored)
      .def_property_readonly("is_erased", &Tensor::is_erased)
      .def_property_readonly("is_ranked", [](const Tensor& t) { return t.ranked; })
      .def_property_readonly("is_variable", [](const Tensor& t) { return t.is_variable; })
      .def_property_readonly("is_quantized", [](const Tensor& t) { return t.is_quantized(); })
      .def_property_readonly("is_sparse", [](const Tensor& t) { return t.sparsity != nullptr; })
      .def_property_readonly("stored_bytes", [](const Tensor& t) { return t.data.size(); })
      .def("numpy", constant_array, "A constant's elements, as a read-only view. A sparse one is made dense.")
      .def("replace_with", editing::replace, "value"_a, "Makes every user, and the outputs, read `value` instead.")
      .def("__str__", [](const Tensor& t) { return to_text(t); })
      .def("__repr__", [](const Tensor& t) { return text("<Tensor ", quote(t.name), " ", to_text(t), ">"); });
}

py::object options_of(const Op& op) {
  py::dict out;
  const Options options = op.options.table() ? op.options : Options(table_of(op.code));
  if (options.table())
    for (const FieldDef& field : options.table()->fields)
      if (!field.names_subgraphs) out[field.name.c_str()] = to_python(field, options.values()[field.slot]);
  return read_only(out);
}

void bind_op(Class<Op>& bound) {
  using Self = const Handle<Op>&;
  bound.def_property_readonly("subgraph", [](Self op) { return handle(op, &op->graph()); })
      .def_property_readonly("id", &Op::id)
      .def_property_readonly("code", [](const Op& op) { return op.name(); })
      .def_property_readonly("version", [](const Op& op) { return op.version; })
      .def_property_readonly("inputs", [](Self op) { return handles(op, op->inputs()); })
      .def_property_readonly("outputs", [](Self op) { return handles(op, op->outputs()); })
      .def_property_readonly("output",
                             [](Self op) {
                               check(op->output(), op->name(), " has no output");
                               return handle(op, op->output());
                             })
      .def_property_readonly("callees", [](Self op) { return handles(op, op->callees); })
      .def_property_readonly("options", options_of)
      .def_property_readonly("custom_options", [](const Op& op) { return to_python(op.custom_options); })
      .def_property_readonly("is_erased", &Op::is_erased)
      .def_property_readonly("has_side_effects", [](const Op& op) { return has_side_effects(op); })
      .def("set_input", editing::set_input, "index"_a, "tensor"_a)
      .def("set_options",
           [](Op& op, const py::kwargs& options) {
             check_editable(op);
             set_options(op, options);
             op.is_checked = false;
             op.version = 0;
           })
      .def(
          "reset_version", [](Op& op) { check_editable(op), op.version = 0; },
          "Saving then gives it the version that its types and options need.")
      .def("erase", editing::erase)
      .def("__str__", [](const Op& op) { return to_text(op); })
      .def("__repr__", [](const Op& op) { return text("<Operator ", op.describe(), ">"); });
}

void bind_graph(Class<Graph>& bound) {
  using Self = const Handle<Graph>&;
  bound.def_property_readonly("model", [](Self g) { return handle(g, &g->model()); })
      .def_property_readonly("index", [](const Graph& g) { return g.model().index_of(g); })
      .def_property(
          "name", [](const Graph& g) { return Text(g.name); },
          [](Graph& g, const Text& name) { check_editable(g), g.name = name; })
      .def_property(
          "inputs", [](Self g) { return handles(g, g->inputs()); }, editing::set_inputs)
      .def_property(
          "outputs", [](Self g) { return handles(g, g->outputs()); }, editing::set_outputs)
      .def_property_readonly("operators", [](Self g) { return handles(g, g->ops()); })
      .def_property_readonly("tensors", [](Self g) { return handles(g, g->tensors()); })
      .def("remove_unused", editing::remove_unused, "Erases the operators and tensors that no output needs.")
      .def(
          "extract", [](Graph& g) { return Handle<Model>(editing::extract(g)); }, "A copy, as a model of its own.")
      .def("__repr__", [](const Graph& g) {
        return text("<Subgraph ", g.model().index_of(g), " ", quote(g.name), ": ", g.op_count(), " operators>");
      });
}

// A copy of a signature, which keeps its model alive.
struct SignatureView {
  Handle<Graph> graph;
  Signature signature;

  py::object ports(const std::vector<Signature::Port>& side) const {
    py::dict out;
    for (const Signature::Port& port : side) out[py::cast(Text(port.name))] = handle(graph, port.tensor);
    return read_only(out);
  }
};

void bind_signature(py::module_& m) {
  const auto make = [](const Text& key, const Handle<Graph>& graph, const py::dict& inputs, const py::dict& outputs) {
    const auto ports = [&](const py::dict& side) {
      std::vector<Signature::Port> out;
      for (const auto& [name, tensor] : side) {
        out.push_back({name.cast<Text>(), tensor.cast<Tensor*>()});
        editing::check_member(*graph, out.back().tensor);
      }
      return out;
    };
    return SignatureView{graph, {key, graph.get(), ports(inputs), ports(outputs)}};
  };
  py::class_<SignatureView>(m, "Signature", "An entry point: a subgraph, with names for its inputs and outputs.")
      .def(py::init(make), "key"_a, "subgraph"_a.none(false), "inputs"_a, "outputs"_a)
      .def_property_readonly("key", [](const SignatureView& s) { return Text(s.signature.key); })
      .def_readonly("subgraph", &SignatureView::graph)
      .def_property_readonly("inputs", [](const SignatureView& s) { return s.ports(s.signature.inputs); })
      .def_property_readonly("outputs", [](const SignatureView& s) { return s.ports(s.signature.outputs); })
      .def("__repr__", [](const SignatureView& s) { return text("<Signature ", quote(s.signature.key), ">"); });
}

const char* format_name(Dialect dialect) { return dialect == Dialect::kCircle ? "circle" : "tflite"; }

Dialect to_dialect(const std::string& format) {
  check(format == "circle" || format == "tflite", "the format is 'circle' or 'tflite', not ", quote(format));
  return format == "circle" ? Dialect::kCircle : Dialect::kTflite;
}

// The format that it came from, unless it has since gained an operator that only Circle has.
Dialect native_dialect(const Model& model) {
  for (const Graph* graph : model.graphs())
    for (const Op* op = graph->first(); op; op = op->next())
      if (!holds(Dialect::kTflite, op->code)) return Dialect::kCircle;
  return model.dialect;
}

std::vector<Bytes> file_pieces(const Model& model, Dialect dialect) {
  verify(model);
  Report report;
  std::vector<Bytes> pieces = export_model(model, dialect, report);
  for (const Event& event : report.events)
    if (event.kind == Event::Kind::kWarning &&
        PyErr_WarnEx(PyExc_UserWarning, printable(event.message).c_str(), 1) != 0)
      throw py::error_already_set();
  return pieces;
}

size_t total_size(const std::vector<Bytes>& pieces) {
  size_t size = 0;
  for (const Bytes& piece : pieces) size += piece.size();
  return size;
}

py::bytes file_bytes(const Model& model, const std::optional<Text>& format) {
  const std::vector<Bytes> pieces = file_pieces(model, format ? to_dialect(*format) : native_dialect(model));
  const py::bytes out(nullptr, total_size(pieces));
  char* next = PyBytes_AS_STRING(out.ptr());
  for (const Bytes& piece : pieces) next = std::copy_n(piece.view().data(), piece.size(), next);
  return out;
}

size_t save(const Model& model, py::handle destination, const std::optional<Text>& format) {
  const std::string path = to_path(destination);
  const std::vector<Bytes> pieces = file_pieces(model, format ? to_dialect(*format) : dialect_of_path(path));
  const py::gil_scoped_release unlocked;
  write_file(path, pieces);
  return total_size(pieces);
}

Handle<Model> load(py::handle source) {
  const bool in_memory = PyObject_CheckBuffer(source.ptr());
  const Bytes file = in_memory ? to_bytes(source) : Bytes();
  const std::string path = in_memory ? "" : to_path(source);
  const py::gil_scoped_release unlocked;
  return in_memory ? read_model(file) : load_model(path);
}

std::string describe(const Model& model) {
  const auto side = [](const std::vector<Tensor*>& tensors) {
    std::string out;
    for (const Tensor* t : tensors) out += text(out.empty() ? "" : ", ", printable(t->name), ": ", to_text(*t));
    return out;
  };
  return text("<Model (", side(model.main().inputs()), ") -> (", side(model.main().outputs()), "), ", model.op_count(),
              " operators in ", model.graphs().size(), model.graphs().size() == 1 ? " subgraph>" : " subgraphs>");
}

void bind_model(Class<Model>& bound) {
  using Self = const Handle<Model>&;
  const auto copy = [](const Model& model) { return Handle<Model>(model.clone()); };
  const auto empty = [] {
    auto model = std::make_shared<Model>();
    model->add_graph("main");
    return model;
  };
  bound.def(py::init(empty))
      .def_property_readonly("format", [](const Model& model) { return format_name(native_dialect(model)); })
      .def_property(
          "description", [](const Model& model) { return Text(model.description); },
          [](Model& model, const Text& description) { model.description = description; })
      .def_property_readonly("subgraphs", [](Self model) { return handles(model, model->graphs()); })
      .def_property_readonly("main", [](Self model) { return handle(model, &model->main()); })
      .def_property_readonly("inputs", [](Self model) { return handles(model, model->main().inputs()); })
      .def_property_readonly("outputs", [](Self model) { return handles(model, model->main().outputs()); })
      .def_property_readonly("operators",
                             [](Self model) {
                               py::list out;
                               for (const Graph* graph : model->graphs())
                                 out.attr("extend")(handles(model, graph->ops()));
                               return out;
                             })
      .def_property(
          "signatures",
          [](Self model) {
            py::list out;
            for (const Signature& signature : model->signatures())
              out.append(SignatureView{handle(model, signature.graph), signature});
            return out;
          },
          [](Model& model, const std::vector<SignatureView>& views) {
            std::vector<Signature> signatures;
            for (const SignatureView& view : views) signatures.push_back(view.signature);
            editing::set_signatures(model, std::move(signatures));
          })
      .def_property_readonly("metadata",
                             [](const Model& model) {
                               py::dict out;
                               for (const Metadata& entry : model.metadata)
                                 out[py::cast(Text(entry.name))] = to_python(entry.data);
                               return read_only(out);
                             })
      .def(
          "set_metadata",
          [](Model& model, const Text& name, const std::optional<py::buffer>& data) {
            data ? model.set_metadata(name, to_bytes(*data)) : model.erase_metadata(name);
          },
          "name"_a, "data"_a, "None removes the entry.")
      .def(
          "add_subgraph",
          [](Self model, const Text& name) {
            check_editable(*model);
            return handle(model, model->add_graph(name));
          },
          "name"_a = "")
      .def("infer_shapes", [](Model& model) { check_editable(model), verify(model), infer_shapes(model); })
      .def(
          "validate", [](const Model& model) { verify(model); }, "Raises Error if edits have left it malformed.")
      .def("copy", copy, "An independent model that shares this one's weights.")
      .def("__copy__", copy)
      .def("__deepcopy__", [copy](const Model& model, py::handle) { return copy(model); })
      .def("save", save, "path"_a, "format"_a = py::none(),
           "Writes the file atomically, and returns its size. The suffix chooses the format.")
      .def("to_bytes", file_bytes, "format"_a = py::none(),
           "The file, as 'circle' or 'tflite'; by default, `self.format`.")
      .def(py::pickle([](const Model& model) { return file_bytes(model, std::nullopt); },
                      [](const py::bytes& file) { return load(file); }))
      .def("__str__", [](const Model& model) { return to_text(model); })
      .def("__repr__", describe);
}

}  // namespace

std::shared_ptr<const Quantization> portable(const Quantization* given) {
  check(!given || !(given->scales || given->zero_points), "a quantization whose scales are tensors cannot be assigned");
  return given ? std::make_shared<Quantization>(*given) : nullptr;
}

void bind_ir(py::module_& m) {
  Class<Quantization> quantization(m, "Quantization",
                                   "real = scale * (stored - zero_point), per tensor or along `axis`.");
  Class<Tensor> tensor(m, "Tensor", "A value in a subgraph: an input, a constant, or an operator's result.");
  Class<Op> op(m, "Operator", "A code, operands, and options named as in the schema.");
  Class<Graph> graph(m, "Subgraph", "Operators in the order in which they run.");
  Class<Model> model(m, "Model", "A Circle or TFLite model. `Model()` is an empty one.");
  bind_quantization(quantization);
  bind_tensor(tensor);
  bind_op(op);
  bind_graph(graph);
  bind_signature(m);
  bind_model(model);
  m.def("load", load, "source"_a, "Reads a Circle or TFLite model from a path or from bytes.");
  m.def("format_of_path", [](py::handle path) { return format_name(dialect_of_path(to_path(path))); });
}

}  // namespace circleopt::python
