// What the files of the Python module share.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "ir/model.h"
#include "ops/core/value.h"

namespace circleopt::python {

namespace py = pybind11;
using namespace py::literals;

// At file scope: const RegisterBindings kBindings([](py::module_& m) { m.def(...); });
// The classes of the IR are bound before any of these runs.
struct RegisterBindings {
  explicit RegisterBindings(void (*bind)(py::module_&));
};
void bind_ir(py::module_& m);

// Python holds a model, and every part of one, by a pointer that owns the whole model.
template <class T>
using Handle = std::shared_ptr<T>;

template <class T, class Owner>
Handle<T> handle(const Handle<Owner>& owner, T* part) {
  return part ? Handle<T>(owner, part) : nullptr;
}

template <class T, class Owner>
py::list handles(const Handle<Owner>& owner, const std::vector<T*>& parts) {
  py::list out;
  for (T* part : parts) out.append(handle(owner, part));
  return out;
}

// A string that need not be UTF-8. Python sees a str with surrogate escapes, as it does for file names.
struct Text : std::string {
  Text() = default;
  Text(std::string value) : std::string(std::move(value)) {}
};

std::string to_path(py::handle path);  // from a str or an os.PathLike
py::bytes to_python(const Bytes& bytes);
Bytes to_bytes(py::handle buffer);  // shares a `bytes`, and copies what could change

// Keeps a Python object for C++ code, which may let go of it on any thread.
std::shared_ptr<py::object> share(py::object object);

py::dtype dtype_of(TensorType type);     // a type that NumPy lacks is an Error
TensorType to_type(py::handle given);    // from the schema's name for it, or from whatever numpy.dtype takes
py::array to_numpy(const Value& value);  // a copy
// `given`, as elements of `type`: a view that lasts as long as `keep`. `name` is for messages.
Array from_numpy(py::handle given, TensorType type, const std::string& name, py::object& keep);

std::shared_ptr<const Quantization> portable(const Quantization* given);  // a copy that any tensor may hold

py::object to_python(const FieldDef& field, const OptionValue& value);
void set_options(OpInfo& op, const py::dict& options);

}  // namespace circleopt::python

template <>
struct pybind11::detail::type_caster<circleopt::python::Text> {
  PYBIND11_TYPE_CASTER(circleopt::python::Text, const_name("str"));

  bool load(handle source, bool) {
    if (!PyUnicode_Check(source.ptr())) return false;
    const auto encoded = reinterpret_steal<bytes>(PyUnicode_AsEncodedString(source.ptr(), "utf-8", "surrogateescape"));
    if (!encoded) {
      PyErr_Clear();
      return false;
    }
    value = std::string(encoded);
    return true;
  }
  static handle cast(const std::string& text, return_value_policy, handle) {
    return PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  }
};
