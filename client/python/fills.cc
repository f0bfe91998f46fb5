// Fills, the devices that bin them, and the histogram in this process.
#include <memory>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "client/local/local_histogram.h"
#include "client/python/bindings.h"
#include "client/python/held_fill.h"
#include "kernels/cpu/fill_threads.h"
#include "kernels/device/device.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/pair.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/unique_ptr.h"
#include "nanobind/stl/variant.h"
#include "nanobind/stl/vector.h"

namespace binfleet::python {
namespace {

using Array = nb::ndarray<nb::ro>;

ColumnType TypeOfArray(const Array& array) {
  if (array.dtype() == nb::dtype<bool>()) return ColumnType::kUint8;
  for (auto i = static_cast<int>(ColumnType::kUint8); i > 0; --i) {
    const auto type = static_cast<ColumnType>(i);
    const auto dtype = VisitType(type, [](auto zero) { return nb::dtype<decltype(zero)>(); });
    if (array.dtype() == dtype) return type;
  }
  throw nb::type_error("a column holds booleans, integers, float32 or float64");
}

class FillBuilder {
 public:
  explicit FillBuilder(HeldFill& held) : held_(held) {}

  void Build(const nb::list& coordinates, nb::handle weight, nb::handle sample) && {
    for (const nb::handle item : coordinates) {
      Coordinate& coordinate = held_.fill.coordinates.emplace_back();
      coordinate.axis = nb::cast<std::string>(item[0]);
      coordinate.values = View(item[1]);
      coordinate.strings = nb::cast<decltype(coordinate.strings)>(item[2]);
      coordinate.each = nb::cast<bool>(item[3]);
    }
    held_.fill.weight = View(weight);
    held_.fill.sample = View(sample);
    if (device_arrays_.empty()) return;
    held_.fill.owner = std::make_shared<std::vector<Array>>(std::move(device_arrays_));
  }

 private:
  Column View(nb::handle values) {
    if (values.is_none()) return {};
    if (nb::isinstance<nb::float_>(values)) return nb::cast<double>(values);
    if (nb::isinstance<nb::int_>(values)) {
      int64_t value = 0;
      return nb::try_cast(values, value) ? Column(value) : Column(nb::cast<uint64_t>(values));
    }
    nb::ndarray<nb::ro, nb::c_contig> contiguous;
    if (!nb::try_cast(values, contiguous, /*convert=*/false)) {
      throw nb::value_error("a GPU array must be contiguous");
    }
    const Array array(contiguous);
    const bool on_device = array.device_type() != nb::device::cpu::value;
    (on_device ? device_arrays_ : held_.host_arrays).push_back(array);
    return {TypeOfArray(array), array.data(), array.size(), on_device};
  }

  HeldFill& held_;
  std::vector<Array> device_arrays_;
};

// Gives equal rows of bytes the same code. Returns the first row of each code.
std::vector<size_t> NumberRows(const nb::ndarray<const uint8_t, nb::ndim<2>, nb::c_contig>& rows,
                               const nb::ndarray<uint32_t, nb::ndim<1>, nb::c_contig>& codes) {
  const auto* bytes = reinterpret_cast<const char*>(rows.data());
  const size_t width = rows.shape(1);
  absl::flat_hash_map<absl::string_view, uint32_t> numbers;
  std::vector<size_t> firsts;
  for (size_t row = 0; row < rows.shape(0); ++row) {
    const auto [entry, added] =
        numbers.try_emplace(absl::string_view(bytes + row * width, width), firsts.size());
    if (added) firsts.push_back(row);
    codes(row) = entry->second;
  }
  return firsts;
}

void BindDevices(nb::module_& module) {
  module.def("device_name", [](const std::string& name) {
    return ValueOf([&] { return Device::Parse(name); }).name();
  });
  module.def("open_backend", [](const std::string& name) {
    const Device device = ValueOf([&] { return Device::Parse(name); });
    // One thread unless a fill asks for more, as in hist: other jobs use the other cores.
    return ValueOf([&] { return OpenBackend(device, {.threads = 1}); });
  });
  nb::class_<Backend>(module, "Backend")
      .def_prop_ro("stream", &Backend::stream)
      .def("synchronize", [](Backend& self) { Invoke([&] { return self.Synchronize(); }); });
}

void BindLocalHistogram(nb::module_& module) {
  nb::class_<LocalHistogram>(module, "LocalHistogram")
      .def(
          "__init__",
          [](LocalHistogram* self, const Spec& spec, Backend& backend, const ConstWords& words) {
            const std::span cells(words.data(), words.size());
            new (self) LocalHistogram(
                ValueOf([&] { return LocalHistogram::Create(spec, backend, cells); }));
          },
          nb::keep_alive<1, 3>())
      .def(
          "__init__",
          [](LocalHistogram* self, const Spec& spec, Backend& backend,
             const std::vector<BlockLabels>& blocks,
             const std::vector<std::pair<ConstWords, ConstWords>>& pieces) {
            std::vector<Sums> cells;
            cells.reserve(pieces.size());
            for (const auto& [runs, words] : pieces) cells.push_back(ToSums(runs, words));
            new (self) LocalHistogram(
                ValueOf([&] { return LocalHistogram::Create(spec, backend, blocks, cells); }));
          },
          nb::keep_alive<1, 3>())
      .def("add",
           [](LocalHistogram& self, const HeldFill& held, size_t threads) {
             const cpu::FillThreads scope(threads);
             Invoke([&] { return self.Add(held.fill); });
           })
      .def("set",
           [](LocalHistogram& self, const std::vector<std::pair<uint64_t, uint64_t>>& ranges,
              const ConstWords& words) {
             std::vector<Run> bins;
             bins.reserve(ranges.size());
             for (const auto& [begin, end] : ranges) bins.push_back({begin, end - begin});
             Invoke([&] { return self.Set(bins, {words.data(), words.size()}); });
           })
      .def_static(
          "evaluate",
          [](const Terms& terms, const std::vector<const LocalHistogram*>& histograms,
             const std::vector<size_t>& order, const Backend& /*kept_alive*/) {
            return ValueOf([&] { return LocalHistogram::Evaluate(terms, histograms, order); });
          },
          nb::keep_alive<0, 4>())
      .def("bytes", &LocalHistogram::bytes)
      .def("spec", &LocalHistogram::spec);
}

}  // namespace

void BindFills(nb::module_& module) {
  nb::class_<HeldFill>(module, "Fill")
      .def(
          "__init__",
          [](HeldFill* self, const nb::list& coordinates, nb::handle weight, nb::handle sample) {
            HeldFill held;
            FillBuilder(held).Build(coordinates, weight, sample);
            new (self) HeldFill(std::move(held));
          },
          nb::arg(), nb::arg().none(), nb::arg().none());
  module.def("number_rows", &NumberRows, nb::arg(), nb::arg().noconvert(),
             nb::call_guard<nb::gil_scoped_release>());
  BindDevices(module);
  BindLocalHistogram(module);
}

}  // namespace binfleet::python
