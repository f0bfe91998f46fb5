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
#include "nanobind/stl/vector.h"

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

// A C-contiguous array of one or two dimensions.
struct PlainArray {
  Column column;
  std::optional<size_t> width;  // Of a matrix.
};

std::optional<PlainArray> ViewNumPyArray(nb::handle array) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_FORMAT | PyBUF_C_CONTIGUOUS) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  std::optional<PlainArray> plain;
  const ColumnType type = TypeOfFormat(buffer.format);
  if (type != ColumnType::kNone && (buffer.ndim == 1 || buffer.ndim == 2) &&
      reinterpret_cast<uintptr_t>(buffer.buf) % SizeOf(type) == 0) {
    plain = {Column(type, buffer.buf, buffer.len / buffer.itemsize)};
    if (buffer.ndim == 2) plain->width = buffer.shape[1];
  }
  PyBuffer_Release(&buffer);  // The array owns the memory, and the buffer none of it.
  return plain;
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
  PlainViewer(nb::handle ndarray, nb::handle unwrap, nb::handle each)
      : ndarray_(ndarray), unwrap_(unwrap), each_(each) {}

  nb::tuple View(const nb::tuple& args, const nb::dict& kwargs, nb::handle weight,
                 nb::handle sample) && {
    if (!ViewAll(args, kwargs, weight, sample)) {
      return nb::make_tuple(nb::none(), nb::none(), nb::none());
    }
    if (!gpu_arrays_.empty())
      held_.fill.owner = std::make_shared<GpuArrays>(std::move(gpu_arrays_));
    const nb::object unchecked = DescribeUnlabelledSpread();
    return nb::make_tuple(std::move(held_), ordinal_, unchecked);
  }

 private:
  using GpuArrays = std::vector<nb::ndarray<>>;  // Any thread may let go of these.

  bool ViewAll(const nb::tuple& args, const nb::dict& kwargs, nb::handle weight,
               nb::handle sample) {
    Fill& fill = held_.fill;
    fill.coordinates.reserve(args.size() + kwargs.size());
    for (const nb::handle data : args) {
      if (!ViewCoordinate(data, fill.coordinates.emplace_back())) return false;
    }
    for (const auto [key, data] : kwargs) {
      Coordinate& coordinate = fill.coordinates.emplace_back();
      std::optional<std::string> axis = ToUtf8(key);
      if (!axis || axis->empty() || !ViewCoordinate(data, coordinate)) return false;
      coordinate.axis = *std::move(axis);
    }
    if (!sample.is_none() && !ViewNumbers(sample, fill.sample)) return false;
    if (!spread_) return weight.is_none() || ViewNumbers(weight, fill.weight);

    const std::optional<PlainArray> matrix = ViewArray(weight);
    if (!matrix || !matrix->width) return false;
    fill.weight = matrix->column;
    width_ = *matrix->width;
    const Column& labels = fill.coordinates[*spread_].values;
    return !labels.present() || labels.size == width_;
  }

  nb::object DescribeUnlabelledSpread() const {
    if (!spread_) return nb::none();
    const Coordinate& coordinate = held_.fill.coordinates[*spread_];
    if (coordinate.values.present()) return nb::none();
    return coordinate.axis.empty() ? nb::make_tuple(*spread_, width_)
                                   : nb::make_tuple(coordinate.axis, width_);
  }

  bool ViewEach(nb::handle each, Coordinate& coordinate) {
    if (std::exchange(spread_, held_.fill.coordinates.size() - 1)) return false;
    coordinate.each = true;
    const nb::object labels = each.attr("_labels");
    return labels.is_none() || (ViewNumbers(labels.attr("values"), coordinate.values) &&
                                nb::try_cast(labels.attr("strings"), coordinate.strings));
  }

  bool ViewCoordinate(nb::handle data, Coordinate& coordinate) {
    if (data.type().is(each_)) return ViewEach(data, coordinate);
    if (!PyUnicode_CheckExact(data.ptr())) return ViewNumbers(data, coordinate.values);
    std::optional<std::string> label = ToUtf8(data);
    if (!label) return false;
    coordinate.values = 0;
    coordinate.strings.emplace().push_back(*std::move(label));
    return true;
  }

  bool ViewNumbers(nb::handle data, Column& column) {
    if (PyFloat_CheckExact(data.ptr())) {
      column = PyFloat_AsDouble(data.ptr());
      return true;
    }
    if (PyLong_CheckExact(data.ptr())) {
      int overflow = 0;
      column = PyLong_AsLongLongAndOverflow(data.ptr(), &overflow);
      return overflow == 0;
    }
    const std::optional<PlainArray> array = ViewArray(data);
    if (!array || array->width) return false;
    column = array->column;
    return true;
  }

  std::optional<PlainArray> ViewArray(nb::handle data) {
    nb::object array = data.type().is(ndarray_) ? nb::borrow(data) : unwrap_(data);
    if (array.is_none()) return std::nullopt;
    if (!array.type().is(ndarray_)) return ViewGpuArray(data, array);
    return ViewNumPyArray(held_.numpy_arrays.emplace_back(std::move(array)));
  }

  std::optional<PlainArray> ViewGpuArray(nb::handle array, nb::handle description) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): CuPy gives the address as a number.
    auto* data = reinterpret_cast<void*>(nb::cast<uintptr_t>(description[0]));
    const auto shape = nb::cast<nb::tuple>(description[1]);
    const ColumnType type = TypeOfFormat(nb::cast<std::string>(description[2]).c_str());
    const int ordinal = nb::cast<int>(description[3]);
    if (type == ColumnType::kNone || (shape.size() != 1 && shape.size() != 2) ||
        reinterpret_cast<uintptr_t>(data) % SizeOf(type) != 0 ||
        std::exchange(ordinal_, ordinal).value_or(ordinal) != ordinal) {
      return std::nullopt;
    }
    std::optional<size_t> width;
    if (shape.size() == 2) width = nb::cast<size_t>(shape[1]);
    const size_t size = nb::cast<size_t>(shape[0]) * width.value_or(1);
    gpu_arrays_.emplace_back(data, 1, &size, array);
    return PlainArray{Column(type, data, size, /*on_device=*/true), width};
  }

  const nb::handle ndarray_;
  const nb::handle unwrap_;
  const nb::handle each_;
  HeldFill held_;
  GpuArrays gpu_arrays_;
  std::optional<int> ordinal_;
  std::optional<size_t> spread_;  // The coordinate that is an each().
  size_t width_ = 0;              // Of its weights.
};

}  // namespace

void BindPlainFills(nb::module_& module) {
  // The reference lasts as long as the process.
  const nb::handle ndarray = nb::object(nb::module_::import_("numpy").attr("ndarray")).release();
  module.def(
      "view_plain",
      [ndarray](const nb::tuple& args, const nb::dict& kwargs, nb::handle weight, nb::handle sample,
                nb::handle unwrap, nb::handle each) {
        return PlainViewer(ndarray, unwrap, each).View(args, kwargs, weight, sample);
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg());
}

}  // namespace binfleet::python
