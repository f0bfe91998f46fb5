// The terms of a read, which Python keeps as tuples, and the axes that they lead to.
#include <memory>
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

enum class Action : uint8_t {
  kSlice,
  kSum,
  kPick,
  kChoose,
  kMatch,
  kUnite,
  kRebinEdges,
  kRebinGroups,
  kGroup,
  kGroupInner,
  kScale,
  kScaleOnly,
  kScaleAll,
};

// _indices.Step explains the fields.
using LocatorTuple = std::tuple<Locator::Kind, Locator::Value, int64_t>;
using GroupTuple = std::tuple<Label, std::vector<Label>>;
using StepTuple = std::tuple<Action, std::vector<std::optional<LocatorTuple>>, uint64_t,
                             std::vector<double>, std::vector<GroupTuple>>;
using Indices = std::vector<std::tuple<size_t, StepTuple>>;

std::optional<Locator> ToLocator(const std::optional<LocatorTuple>& tuple) {
  if (!tuple) return std::nullopt;
  const auto& [kind, value, offset] = *tuple;
  return Locator{kind, value, offset};
}

Index ToIndex(size_t axis, const StepTuple& step) {
  const auto& [action, bins, rebin, numbers, groups] = step;
  const auto end = [&step](size_t i) { return ToLocator(std::get<1>(step).at(i)); };
  std::vector<Locator> chosen;
  for (const auto& bin : bins) {
    if (auto locator = ToLocator(bin)) chosen.push_back(*std::move(locator));
  }
  switch (action) {
    case Action::kSlice:
      return {axis, Slice{end(0), end(1), rebin}};
    case Action::kSum:
      return {axis, Sum{end(0), end(1)}};
    case Action::kPick:
      return {axis, Pick{chosen.at(0)}};
    case Action::kChoose:
      return {axis, Choose{std::move(chosen)}};
    case Action::kMatch: {
      Match match;
      for (const Locator& one : chosen) match.patterns.push_back(std::get<std::string>(one.value));
      return {axis, std::move(match)};
    }
    case Action::kUnite:
      return {axis, UniteLabels{static_cast<size_t>(chosen.at(0).offset),
                                static_cast<size_t>(chosen.at(1).offset)}};
    case Action::kRebinEdges:
      return {axis, Rebin{numbers, {}, end(0), end(1)}};
    case Action::kRebinGroups:
      return {axis, Rebin{{}, {numbers.begin(), numbers.end()}, end(0), end(1)}};
    case Action::kGroup:
    case Action::kGroupInner: {
      GroupLabels group = {.drop_overflow = action == Action::kGroupInner};
      for (const auto& [label, members] : groups) group.groups.push_back({label, members});
      return {axis, std::move(group)};
    }
    case Action::kScaleOnly:
      return {axis, ScaleBins{numbers, std::move(chosen), ScaleBins::Others::kDrop}};
    case Action::kScaleAll:
      return {axis, ScaleBins{numbers, std::move(chosen), ScaleBins::Others::kRefuse}};
    default:
      return {axis, ScaleBins{numbers, std::move(chosen)}};
  }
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
      .value("unite", Action::kUnite)
      .value("rebin_edges", Action::kRebinEdges)
      .value("rebin_groups", Action::kRebinGroups)
      .value("group", Action::kGroup)
      .value("group_inner", Action::kGroupInner)
      .value("scale", Action::kScale)
      .value("scale_only", Action::kScaleOnly)
      .value("scale_all", Action::kScaleAll);
  nb::enum_<Operation::Kind>(module, "OperationKind")
      .value("product", Operation::Kind::kProduct)
      .value("quotient", Operation::Kind::kQuotient)
      .value("reciprocal", Operation::Kind::kReciprocal)
      .value("scale", Operation::Kind::kScale)
      .value("mismatch", Operation::Kind::kMismatch)
      .value("min", Operation::Kind::kMin)
      .value("max", Operation::Kind::kMax)
      .value("rss", Operation::Kind::kRss);
  nb::class_<Operation>(module, "Operation")
      .def(nb::init<Operation::Kind, std::vector<Terms>, size_t, double, double>());
  nb::class_<Term>(module, "Term")
      .def(
          "__init__",
          [](Term* self, const std::string& histogram, size_t book, const Operation* operation,
             const Indices& indices, const std::optional<std::vector<size_t>>& project,
             double factor, bool remove) {
            Selection selection = {.histogram = histogram, .project = project, .book = book};
            if (operation != nullptr)
              selection.operation = std::make_shared<const Operation>(*operation);
            for (const auto& [axis, step] : indices) {
              selection.indices.push_back(ToIndex(axis, step));
            }
            new (self) Term{std::move(selection), factor, remove};
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg().none(), nb::arg(),
          nb::arg());
  module.def("result_spec", [](const Terms& terms, const std::vector<Spec>& specs) {
    return ValueOf([&] { return ResultSpec(terms, specs); });
  });
}

}  // namespace binfleet::python
