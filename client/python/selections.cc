// The terms of a read, which Python keeps as tuples, and the axes that they lead to.
#include <string>
#include <tuple>

#include "client/python/bindings.h"
#include "core/plan.h"
#include "core/status.h"
#include "nanobind/stl/optional.h"
#include "nanobind/stl/string.h"
#include "nanobind/stl/tuple.h"
#include "nanobind/stl/variant.h"
#include "nanobind/stl/vector.h"

namespace binfleet::python {
namespace {

enum class Action : uint8_t { kSlice, kSum, kPick, kChoose, kMatch, kUnite };

using LocatorTuple = std::tuple<Locator::Kind, Locator::Value, int64_t>;
using StepTuple = std::tuple<Action, std::vector<std::optional<LocatorTuple>>, uint64_t>;
using Indices = std::vector<std::tuple<size_t, StepTuple>>;

std::optional<Locator> ToLocator(const std::optional<LocatorTuple>& tuple) {
  if (!tuple) return std::nullopt;
  const auto& [kind, value, offset] = *tuple;
  return Locator{kind, value, offset};
}

Index ToIndex(size_t axis, const StepTuple& step) {
  const auto& [action, bins, rebin] = step;
  if (action == Action::kSum) return {axis, Sum{ToLocator(bins.at(0)), ToLocator(bins.at(1))}};
  if (action == Action::kSlice) {
    return {axis, Slice{ToLocator(bins.at(0)), ToLocator(bins.at(1)), rebin}};
  }
  std::vector<Locator> chosen;
  for (const auto& bin : bins) {
    if (auto locator = ToLocator(bin)) chosen.push_back(*std::move(locator));
  }
  if (action == Action::kPick) return {axis, Pick{chosen.at(0)}};
  if (action == Action::kChoose) return {axis, Choose{std::move(chosen)}};
  if (action == Action::kUnite) {
    return {axis, UniteLabels{static_cast<size_t>(chosen.at(0).offset),
                              static_cast<size_t>(chosen.at(1).offset)}};
  }
  Match match;
  for (const Locator& one : chosen) match.patterns.push_back(std::get<std::string>(one.value));
  return {axis, std::move(match)};
}

absl::StatusOr<Spec> ResultSpec(const Terms& terms, const std::vector<Spec>& specs) {
  std::vector<Shape> shapes(terms.size());
  std::vector<const Shape*> sources;
  for (size_t i = 0; i < terms.size(); ++i) {
    BF_ASSIGN_OR_RETURN(shapes[i].layout, Layout::Create(specs.at(i)));
    sources.push_back(&shapes[i]);
  }
  BF_ASSIGN_OR_RETURN(const Plan plan, PlanSum(terms, sources));
  Spec spec = plan.result.layout->spec();
  const std::vector<size_t> order = ResultOrder(terms[0].selection);
  for (size_t i = 0; i < order.size(); ++i) spec.axes[i] = plan.result.layout->axes()[order[i]];
  return spec;
}

}  // namespace

void BindSelections(nb::module_& module) {
  nb::enum_<Locator::Kind>(module, "LocatorKind")
      .value("index", Locator::Kind::kIndex)
      .value("at", Locator::Kind::kValue)
      .value("underflow", Locator::Kind::kUnderflow)
      .value("overflow", Locator::Kind::kOverflow)
      .value("nan", Locator::Kind::kNan);
  nb::enum_<Action>(module, "Action")
      .value("slice", Action::kSlice)
      .value("sum", Action::kSum)
      .value("pick", Action::kPick)
      .value("choose", Action::kChoose)
      .value("match", Action::kMatch)
      .value("unite", Action::kUnite);
  nb::class_<Term>(module, "Term")
      .def(
          "__init__",
          [](Term* self, const std::string& histogram, const Indices& indices,
             const std::optional<std::vector<size_t>>& project, double factor, bool remove) {
            Selection selection = {histogram, project};
            for (const auto& [axis, step] : indices) {
              selection.indices.push_back(ToIndex(axis, step));
            }
            new (self) Term{std::move(selection), factor, remove};
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
  module.def("result_spec", [](const Terms& terms, const std::vector<Spec>& specs) {
    return ValueOf([&] { return ResultSpec(terms, specs); });
  });
}

}  // namespace binfleet::python
