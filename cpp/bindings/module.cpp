// The module itself: errors, limits, Ctrl-C, and the conversions that its other files share.
#include <cstring>

#include "bindings/bindings.h"
#include "host/engine.h"
#include "ir/constants.h"
#include "ops/core/op.h"
#include "rewrite/target.h"
#include "support/limits.h"

namespace circleopt::python {
namespace {

std::vector<void (*)(py::module_&)>& registered() {
  static std::vector<void (*)(py::module_&)> all;
  return all;
}

PyObject* error_type = nullptr;
PyObject* target_error_type = nullptr;
PyObject* out_of_memory_type = nullptr;

void raise_error(const char* message) {
  const auto words = py::reinterpret_steal<py::object>(
      PyUnicode_DecodeUTF8(message, static_cast<Py_ssize_t>(std::strlen(message)), "backslashreplace"));
  if (words) PyErr_SetObject(error_type, words.ptr());
}

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const py::builtin_exception& error) {
    error.set_error();
  } catch (const std::bad_alloc&) {
    PyErr_SetString(out_of_memory_type, "out of memory");
  } catch (const TargetError& error) {
    const py::object raised = py::handle(target_error_type)(Text(error.what()));
    raised.attr("obstacles") = Text(error.obstacles);
    PyErr_SetObject(target_error_type, raised.ptr());
  } catch (const std::exception& error) {
    raise_error(error.what());
  }
}

void check_signals() {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

void bind_limits(py::module_& m) {
  py::class_<Limits> bound(m, "Limits", "Bounds on what a file may ask for. Assign to change one for this process.");
  py::list names;
  const auto add = [&](const char* name, int64_t Limits::* field, int64_t maximum, const char* help) {
    const auto set = [=](Limits& self, const py::int_& value) {
      check(value >= py::int_(1) && value <= py::int_(maximum), "the limit `", name, "` must be from 1 to ", maximum);
      self.*field = value.cast<int64_t>();
    };
    bound.def_property(name, [=](const Limits& self) { return self.*field; }, set, help);
    names.append(name);
  };
  constexpr int64_t kStackSafe = 1000, kAny = int64_t{1} << 60;
  add("subgraph_depth", &Limits::subgraph_depth, kStackSafe, "Nesting of subgraphs.");
  add("recipe_depth", &Limits::recipe_depth, kStackSafe, "Nesting of a recipe's messages.");
  add("rank", &Limits::rank, kStackSafe, "Dimensions of a tensor.");
  add("tensor_bytes", &Limits::tensor_bytes, kAny, "Bytes of one tensor that must be allocated.");
  add("memory_bytes", &Limits::memory_bytes, kAny, "Bytes that one interpreter allocates.");
  add("loop_iterations", &Limits::loop_iterations, kAny, "Iterations of all loops in one run.");
  bound.attr("names") = py::tuple(names);
  bound.def("__repr__", [](py::handle self) {
    py::list parts;
    for (py::handle name : self.attr("names")) parts.append(py::str("{}={}").format(name, self.attr(name)));
    return py::str("Limits({})").format(py::str(", ").attr("join")(parts));
  });
  m.attr("limits") = py::cast(&limits(), py::return_value_policy::reference);
}

// NumPy's type numbers. The first entry for a number is the type that such an array has by itself.
using Api = py::detail::npy_api;
constexpr int kHalf = 23;
constexpr std::pair<TensorType, int> kNumpyTypes[] = {
    {TensorType::FLOAT32, Api::NPY_FLOAT_},    {TensorType::INT32, Api::NPY_INT32_},
    {TensorType::INT8, Api::NPY_INT8_},        {TensorType::UINT8, Api::NPY_UINT8_},
    {TensorType::INT16, Api::NPY_INT16_},      {TensorType::INT64, Api::NPY_INT64_},
    {TensorType::BOOL, Api::NPY_BOOL_},        {TensorType::FLOAT16, kHalf},
    {TensorType::FLOAT64, Api::NPY_DOUBLE_},   {TensorType::UINT16, Api::NPY_UINT16_},
    {TensorType::UINT32, Api::NPY_UINT32_},    {TensorType::UINT64, Api::NPY_UINT64_},
    {TensorType::COMPLEX64, Api::NPY_CFLOAT_}, {TensorType::COMPLEX128, Api::NPY_CDOUBLE_},
    {TensorType::STRING, Api::NPY_OBJECT_},    {TensorType::INT4, Api::NPY_INT8_},
    {TensorType::UINT4, Api::NPY_UINT8_}};

bool is_ready(py::handle given, const py::dtype& dtype) {
  if (!py::isinstance<py::array>(given)) return false;
  const auto* array = py::detail::array_proxy(given.ptr());
  constexpr int kLayout = Api::NPY_ARRAY_C_CONTIGUOUS_ | Api::NPY_ARRAY_ALIGNED_;
  return (array->flags & kLayout) == kLayout && array->descr == dtype.ptr();
}

OptionValue to_option(const std::string& name, py::handle given) {
  const py::object value =
      py::hasattr(given, "tolist") ? given.attr("tolist")() : py::reinterpret_borrow<py::object>(given);
  try {
    if (value.is_none()) return {};
    if (py::isinstance<py::str>(value)) return std::string(value.cast<Text>());
    if (py::isinstance<py::bytes>(value)) return value.cast<std::string>();
    if (py::isinstance<py::int_>(value)) return value.cast<int64_t>();
    if (py::isinstance<py::float_>(value)) return value.cast<float>();
    if (py::isinstance<py::sequence>(value))
      for (py::handle item : value)
        if (!PyIndex_Check(item.ptr())) return value.cast<std::vector<float>>();
    return value.cast<std::vector<int64_t>>();
  } catch (const py::cast_error&) {
    fail("option ", quote(name), " cannot be ", printable(py::repr(given).cast<Text>()));
  }
}

}  // namespace

RegisterBindings::RegisterBindings(void (*bind)(py::module_&)) { registered().push_back(bind); }

std::string to_path(py::handle path) {
  PyObject* encoded = nullptr;
  if (!PyUnicode_FSConverter(path.ptr(), &encoded)) {
    const py::error_already_set error;
    fail("not a path: ", py::str(error.value()).cast<Text>());
  }
  return py::reinterpret_steal<py::bytes>(encoded);
}

py::bytes to_python(const Bytes& bytes) { return {bytes.empty() ? "" : bytes.view().data(), bytes.size()}; }

Bytes to_bytes(py::handle buffer) {
  const auto bytes = py::reinterpret_steal<py::object>(PyBytes_FromObject(buffer.ptr()));
  if (!bytes) throw py::error_already_set();
  const char* data = PyBytes_AS_STRING(bytes.ptr());
  const size_t size = PyBytes_GET_SIZE(bytes.ptr());
  return reinterpret_cast<uintptr_t>(data) % 16 ? Bytes::copy(data, size) : Bytes(share(bytes), data, size);
}

std::shared_ptr<py::object> share(py::object object) {
  return {new py::object(std::move(object)), [](py::object* held) {
            if (!Py_IsInitialized()) return;  // the registry of passes outlives Python
            const py::gil_scoped_acquire gil;
            delete held;
          }};
}

py::dtype dtype_of(TensorType type) {
  for (const auto& [known, number] : kNumpyTypes)
    if (known == type) return py::dtype(number);
  fail("NumPy has no type for ", type);
}

TensorType to_type(py::handle given) {
  if (py::isinstance<py::str>(given))
    if (const auto number = enum_def("TensorType").find(given.cast<Text>())) return static_cast<TensorType>(*number);
  try {
    const py::dtype dtype = py::dtype::from_args(py::reinterpret_borrow<py::object>(given));
    if (dtype.kind() == 'S' || dtype.kind() == 'U') return TensorType::STRING;
    for (const auto& [type, number] : kNumpyTypes)
      if (const py::dtype known(number); known.kind() == dtype.kind() && known.itemsize() == dtype.itemsize())
        return type;
  } catch (const py::error_already_set& error) {
    if (!error.matches(PyExc_Exception)) throw;
  }
  const Text name = py::str(given).cast<Text>();
  fail("there is no tensor type ", quote(name), suggestion(name, enum_def("TensorType").names()));
}

py::array to_numpy(const Value& value) {
  py::array out(dtype_of(value.type), value.shape);
  if (value.type != TensorType::STRING) {
    if (out.size()) std::memcpy(out.mutable_data(), value.data, out.nbytes());
    return out;
  }
  auto* items = static_cast<PyObject**>(out.mutable_data());
  for (const std::string* string : std::span(value.as<const std::string*>(), out.size()))
    Py_XDECREF(std::exchange(*items++, py::bytes(string ? *string : "").release().ptr()));
  return out;
}

Array from_numpy(py::handle given, TensorType type, const std::string& name, py::object& keep) {
  const py::dtype dtype = dtype_of(type);
  const bool is_plain = bit_width(type) >= 8;
  keep = is_plain && is_ready(given, dtype)
             ? py::reinterpret_borrow<py::object>(given)
             : py::module_::import("circleopt._model.arrays").attr("convert")(given, dtype, name_of(type), quote(name));
  const auto array = py::reinterpret_borrow<py::array>(keep);
  Array out{type, Shape(array.shape(), array.shape() + array.ndim()), Bytes(nullptr, array.data(), array.nbytes())};
  if (type == TensorType::STRING)
    out.data = encode_strings(array.attr("ravel")().attr("tolist")().cast<std::vector<std::string>>());
  return out;
}

py::object to_python(const FieldDef& field, const OptionValue& value) {
  const auto number = [&](int64_t item) -> py::object {
    if (field.kind == FieldDef::Kind::kBool) return py::bool_(item != 0);
    if (field.enumeration && !field.enumeration->name_of(item).empty())
      return py::cast(field.enumeration->name_of(item));
    return py::int_(item);
  };
  if (const auto* item = std::get_if<int64_t>(&value)) return number(*item);
  if (const auto* real = std::get_if<float>(&value)) return py::float_(*real);
  if (const auto* word = std::get_if<std::string>(&value)) return py::cast(Text(*word));
  if (const auto* reals = std::get_if<std::vector<float>>(&value)) return py::cast(*reals);
  const auto* items = std::get_if<std::vector<int64_t>>(&value);
  return items ? py::cast(*items) : py::none();
}

void set_options(OpInfo& op, const py::dict& options) {
  Options changed = op.options.table() ? op.options : Options(table_of(op.code));
  for (const auto& [key, value] : options) {
    const Text name = py::str(key).cast<Text>();
    const FieldDef* field = changed.table() ? changed.table()->find(name) : nullptr;
    check(!field || !field->names_subgraphs, "option ", name, " names a subgraph: give `callees` instead");
    changed.set(name, to_option(name, value));
  }
  op.options = std::move(changed);
}

}  // namespace circleopt::python

PYBIND11_MODULE(_core, m) {
  using namespace circleopt;
  using namespace circleopt::python;
  m.doc() = "The C++ core of circleopt.";
  error_type = PyErr_NewExceptionWithDoc("circleopt.Error", "Anything that the user can mend.", nullptr, nullptr);
  m.attr("Error") = py::handle(error_type);
  target_error_type = PyErr_NewExceptionWithDoc("circleopt.TargetError",
                                                "The target cannot run the model. `obstacles` says what is in the way.",
                                                error_type, nullptr);
  m.attr("TargetError") = py::handle(target_error_type);
  const py::tuple bases = py::make_tuple(py::handle(error_type), py::handle(PyExc_MemoryError));
  out_of_memory_type = PyErr_NewException("circleopt._core.OutOfMemory", bases.ptr(), nullptr);
  m.attr("OutOfMemory") = py::handle(out_of_memory_type);
  py::register_local_exception_translator(translate);
  set_interrupt_hook(check_signals);

  m.def("kernel_names", kernel_names, "The operators that the interpreter can run.");
  m.def("simd_variants", simd::available_variants, "The variants of the tuned kernels that run here, best first.");
  m.def("printable", [](const Text& name) { return printable(name); });
  m.def("suggestion", [](const Text& word, const std::vector<Text>& candidates) {
    return suggestion(word, {candidates.begin(), candidates.end()});
  });
  bind_limits(m);
  bind_ir(m);
  for (const auto bind : registered()) bind(m);
}
