// Views the arguments of a fill directly, if none of them needs converting. It checks nothing and
// words no error: ConvertedRows in _fill.py takes the other fills, and the library checks both.
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/python/bindings.h"
#include "client/python/held_fill.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"

namespace binfleet::python {
namespace {

// NumPy gives a native type's format as one letter, as in the module struct.
ColumnType TypeOfFormat(const char* format) {
  if (format[0] == '\0' || format[1] != '\0') return ColumnType::kNone;
  // NOLINTBEGIN(google-runtime-int): the letters name C's types.
  // clang-format off
  switch (format[0]) {
    case 'd': return TypeOf<double>();
    case 'f': return TypeOf<float>();
    case 'q': return TypeOf<long long>();
    case 'l': return TypeOf<long>();
    case 'i': return TypeOf<int>();
    case 'h': return TypeOf<short>();
    case 'b': return TypeOf<signed char>();
    case 'Q': return TypeOf<unsigned long long>();
    case 'L': return TypeOf<unsigned long>();
    case 'I': return TypeOf<unsigned>();
    case 'H': return TypeOf<unsigned short>();
    case 'B':
    case '?': return TypeOf<unsigned char>();
    default:  return ColumnType::kNone;
  }
  // clang-format on
  // NOLINTEND(google-runtime-int)
}

std::optional<Column> ViewNumPyArray(nb::handle array) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  std::optional<Column> column;
  const ColumnType type = TypeOfFormat(buffer.format);
  if (type != ColumnType::kNone && buffer.ndim == 1 && buffer.strides[0] == buffer.itemsize &&
      reinterpret_cast<uintptr_t>(buffer.buf) % SizeOf(type) == 0) {
    column.emplace(type, buffer.buf, buffer.shape[0]);
  }
  PyBuffer_Release(&buffer);  // The array owns the memory, and the buffer none of it.
  return column;
}

std::optional<std::string> ToUtf8(nb::handle text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes != nullptr) return std::string(bytes, size);
  PyErr_Clear();
  return std::nullopt;
}

// Subclasses, such as masked arrays, may mean something else, so types must match exactly. Each
// method returns false for what is not plain.
class PlainViewer {
 public:
  PlainViewer(nb::handle ndarray, nb::handle unwrap) : ndarray_(ndarray), unwrap_(unwrap) {}

  nb::object View(const nb::tuple& args, const nb::dict& kwargs, nb::handle weight,
                  nb::handle sample) && {
    Fill& fill = held_.fill;
    fill.coordinates.reserve(args.size() + kwargs.size());
    for (const nb::handle data : args) {
      if (!ViewCoordinate(data, fill.coordinates.emplace_back())) return nb::none();
    }
    for (const auto [key, data] : kwargs) {
      Coordinate& coordinate = fill.coordinates.emplace_back();
      std::optional<std::string> axis = ToUtf8(key);
      if (!axis || !ViewCoordinate(data, coordinate)) return nb::none();
      coordinate.axis = *std::move(axis);
    }
    if (!weight.is_none() && !ViewNumbers(weight, fill.weight)) return nb::none();
    if (!sample.is_none() && !ViewNumbers(sample, fill.sample)) return nb::none();
    if (!gpu_arrays_.empty()) fill.owner = std::make_shared<GpuArrays>(std::move(gpu_arrays_));
    return nb::make_tuple(std::move(held_), ordinal_);
  }

 private:
  using GpuArrays = std::vector<nb::ndarray<>>;  // Any thread may let go of these.

  bool ViewCoordinate(nb::handle data, Coordinate& coordinate) {
    if (!PyUnicode_CheckExact(data.ptr())) return ViewNumbers(data, coordinate.values);
    std::optional<std::string> label = ToUtf8(data);
    if (!label) return false;
    coordinate.values = 0;
    coordinate.strings.emplace().push_back(*std::move(label));
    return true;
  }

  bool ViewNumbers(nb::handle data, Column& column) {
    if (data.type().is(ndarray_)) return ViewArray(data, column);
    if (PyFloat_CheckExact(data.ptr())) {
      column = PyFloat_AsDouble(data.ptr());
      return true;
    }
    if (PyLong_CheckExact(data.ptr())) {
      int overflow = 0;
      column = PyLong_AsLongLongAndOverflow(data.ptr(), &overflow);
      return overflow == 0;
    }
    const nb::object array = unwrap_(data);
    if (array.is_none()) return false;
    if (array.type().is(ndarray_)) return ViewArray(array, column);
    return ViewGpuArray(data, array, column);
  }

  bool ViewGpuArray(nb::handle array, nb::handle description, Column& column) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): CuPy gives the address as a number.
    auto* data = reinterpret_cast<void*>(nb::cast<uintptr_t>(description[0]));
    const auto size = nb::cast<size_t>(description[1]);
    const ColumnType type = TypeOfFormat(nb::cast<std::string>(description[2]).c_str());
    const int ordinal = nb::cast<int>(description[3]);
    if (type == ColumnType::kNone || reinterpret_cast<uintptr_t>(data) % SizeOf(type) != 0 ||
        std::exchange(ordinal_, ordinal).value_or(ordinal) != ordinal) {
      return false;
    }
    column = {type, data, size, /*on_device=*/true};
    gpu_arrays_.emplace_back(data, 1, &size, array);
    return true;
  }

  bool ViewArray(nb::handle array, Column& column) {
    const std::optional<Column> viewed = ViewNumPyArray(array);
    if (!viewed) return false;
    column = *viewed;
    held_.numpy_arrays.push_back(nb::borrow(array));
    return true;
  }

  const nb::handle ndarray_;
  const nb::handle unwrap_;
  HeldFill held_;
  GpuArrays gpu_arrays_;
  std::optional<int> ordinal_;
};

}  // namespace

void BindPlainFills(nb::module_& module) {
  // The reference lasts as long as the process.
  const nb::handle ndarray = nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
  module.def(
      "view_plain",
      [ndarray](const nb::tuple& args, const nb::dict& kwargs, nb::handle weight, nb::handle sample,
                nb::handle unwrap) {
        return PlainViewer(ndarray, unwrap).View(args, kwargs, weight, sample);
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg());
}

}  // namespace binfleet::python
