#include "client/python/bindings.h"
#include "core/growing_bins.h"
#include "core/layout.h"
#include "nanobind/stl/map.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/tuple.h"
#include "nanobind/stl/variant.h"
#include "nanobind/stl/vector.h"

namespace binfleet::python {
namespace {

void BindEnums(nb::module_& module) {
  nb::enum_<AxisKind>(module, "AxisKind")
      .value("Regular", AxisKind::kRegular)
      .value("Variable", AxisKind::kVariable)
      .value("Integer", AxisKind::kInteger)
      .value("Boolean", AxisKind::kBoolean)
      .value("IntCategory", AxisKind::kIntCategory)
      .value("StrCategory", AxisKind::kStrCategory);
  nb::enum_<Transform>(module, "Transform")
      .value("none", Transform::kNone)
      .value("log", Transform::kLog)
      .value("sqrt", Transform::kSqrt)
      .value("pow", Transform::kPow);
  nb::enum_<Storage>(module, "Storage")
      .value("Double", Storage::kDouble)
      .value("Int64", Storage::kInt64)
      .value("Weight", Storage::kWeight)
      .value("Mean", Storage::kMean)
      .value("WeightedMean", Storage::kWeightedMean);
  nb::enum_<Placement>(module, "Placement")
      .value("auto", Placement::kAuto)
      .value("sharded", Placement::kSharded)
      .value("replicated", Placement::kReplicated);
}

void BindAxis(nb::module_& module) {
  nb::class_<Axis>(module, "Axis")
      .def(nb::init<>())
      .def_rw("kind", &Axis::kind)
      .def_rw("name", &Axis::name)
      .def_rw("label", &Axis::label)
      .def_rw("metadata", &Axis::metadata)
      .def_rw("underflow", &Axis::underflow)
      .def_rw("overflow", &Axis::overflow)
      .def_rw("circular", &Axis::circular)
      .def_rw("growth", &Axis::growth)
      .def_rw("nanflow", &Axis::nanflow)
      .def_rw("bins", &Axis::bins)
      .def_rw("start", &Axis::start)
      .def_rw("stop", &Axis::stop)
      .def_rw("transform", &Axis::transform)
      .def_rw("power", &Axis::power)
      .def_rw("edges", &Axis::edges)
      .def_rw("integer_start", &Axis::integer_start)
      .def_rw("integer_stop", &Axis::integer_stop)
      .def_rw("labels", &Axis::labels)
      .def_prop_rw(
          "grown",
          [](const Axis& self) {
            const auto& [below, above, start, stop] = self.grown;
            return std::tuple(below, above, start, stop);
          },
          [](Axis& self, const std::tuple<int64_t, int64_t, double, double>& grown) {
            const auto& [below, above, start, stop] = grown;
            self.grown = {below, above, start, stop};
          })
      .def("as_booked", &Axis::AsBooked)
      .def("first_label_of",
           [](const Axis& self, const Axis& other) -> std::optional<int64_t> {
             const std::optional<int64_t> offset = FindOffset(self, other);
             if (!offset) return std::nullopt;
             return FirstLabel(self) + *offset;
           })
      .def_prop_ro("grows_range", &Axis::grows_range)
      .def_prop_ro("size", &Axis::size)
      .def_prop_ro("extent", &Axis::extent);
}

}  // namespace

void BindSpecs(nb::module_& module) {
  BindEnums(module);
  BindAxis(module);
  module.attr("FLOW_LABELS") = nb::make_tuple(kUnderflowLabel, kOverflowLabel, kNanLabel);
  nb::class_<Spec>(module, "Spec")
      .def(
          "__init__",
          [](Spec* self, std::vector<Axis> axes, Storage storage, Metadata metadata,
             bool reproducible, double max_weight) {
            Spec spec = {std::move(axes), storage, std::move(metadata), reproducible, max_weight};
            new (self) Spec(ValueOf([&] { return Layout::Create(std::move(spec)); })->spec());
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg("reproducible") = false,
          nb::arg("max_weight") = 0.0)
      .def("copy_axes", [](const Spec& self) { return self.axes; })
      .def("equals", [](const Spec& self, const Spec& other) { return self == other; })
      .def_prop_ro("storage", [](const Spec& self) { return RoundedStorage(self.storage); })
      .def_prop_ro("cell_words", [](const Spec& self) { return CellWords(self.storage); })
      .def_ro("reproducible", &Spec::reproducible)
      .def_ro("max_weight", &Spec::max_weight)
      .def_ro("metadata", &Spec::metadata);
}

}  // namespace binfleet::python
