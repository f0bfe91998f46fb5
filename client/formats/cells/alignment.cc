#include "client/formats/cells/alignment.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/axis.h"
#include "core/growing_bins.h"
#include "core/numbering.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Null if nothing differs that matters.
const char* FindDifference(const Axis& a, const Axis& b) {
  if (a.name != b.name) return "name";
  if (a.kind != b.kind || a.transform != b.transform || a.power != b.power) return "kind";
  if (a.grows_range() != b.grows_range()) return "growth";
  if (a.underflow != b.underflow || a.overflow != b.overflow || a.nanflow != b.nanflow ||
      a.circular != b.circular) {
    return "flow bins";
  }
  if (a.is_category()) return nullptr;
  if (a.growth) return FindOffset(a, b) ? nullptr : "edges";
  if (a.size() != b.size()) return "number of bins";
  const bool same = a.kind == AxisKind::kRegular
                        ? SameEnds(a, b)
                        : a.edges == b.edges && a.integer_start == b.integer_start;
  return same ? nullptr : "edges";
}

bool AddLabelsOf(Axis& into, const Axis& from) {
  into.growth = into.growth || from.growth;
  if (into.labels == from.labels) return true;
  Numbering<Label> labels(into.labels);
  for (const Label& label : from.labels) labels.Number(label);
  if (into.overflow && (labels.size() != into.labels.size() || into.size() != from.size())) {
    return false;
  }
  into.labels = labels.keys();
  return true;
}

using BinMove = std::function<uint64_t(uint64_t)>;

// Null if no bin moves.
BinMove FindMove(const Axis& into, const Axis& from) {
  if (into.grows_range() && into.size() != from.size()) {
    return [map = PlaceRange(into, from)](uint64_t bin) {
      return MapBin(map.data(), map.size(), bin);
    };
  }
  if (std::ranges::mismatch(from.labels, into.labels).in1 == from.labels.end()) return nullptr;
  const Numbering<Label> numbers(into.labels);
  std::vector<uint64_t> targets;
  targets.reserve(from.labels.size() + 1);
  for (const Label& label : from.labels) targets.push_back(*numbers.Find(label));
  targets.push_back(into.labels.size());  // Overflow.
  return [targets = std::move(targets)](uint64_t bin) { return targets[bin]; };
}

}  // namespace

absl::Status MergeAxes(Spec& into, const Spec& from) {
  if (into.reproducible != from.reproducible) {
    return Invalid(from.reproducible ? "it is reproducible, and the other is not"
                                     : "it is not reproducible, and the other is");
  }
  if (into.storage != from.storage) {
    return Invalid("the storage differs: ", StorageName(from.storage), ", not ",
                   StorageName(into.storage));
  }
  if (into.max_weight != from.max_weight) {
    return Invalid("max_weight differs: ", from.max_weight, ", not ", into.max_weight);
  }
  if (into.axes.size() != from.axes.size()) {
    return Invalid("the number of axes differs: ", from.axes.size(), ", not ", into.axes.size());
  }
  for (size_t i = 0; i < into.axes.size(); ++i) {
    Axis& axis = into.axes[i];
    const std::string name = AxisName(axis.name, i);
    if (const char* difference = FindDifference(axis, from.axes[i])) {
      return Invalid(name, " differs in its ", difference);
    }
    if (axis.grows_range()) UniteBins(axis, from.axes[i]);
    if (!AddLabelsOf(axis, from.axes[i])) {
      return Invalid(name, " differs in its labels, and its overflow bin may hold the others");
    }
  }
  return absl::OkStatus();
}

CellRowSink AlignLabels(const Spec& into, const Spec& from, CellRowSink sink) {
  std::vector<BinMove> moves(from.axes.size());
  std::ranges::transform(into.axes, from.axes, moves.begin(), FindMove);
  if (std::ranges::all_of(moves, std::logical_not<>())) return sink;
  return [moves = std::move(moves), storage = from.storage, sink = std::move(sink),
          moved = std::vector<uint64_t>(from.axes.size())](const CellRow& row) mutable {
    const auto move = [&](std::span<const uint64_t> bins, std::span<const Word> words) {
      for (size_t i = 0; i < bins.size(); ++i) {
        moved[i] = moves[i] ? moves[i](bins[i]) : bins[i];
      }
      return sink({moved, row.axis, words});
    };
    return moves[row.axis] ? ForEachCell(row, storage, move) : move(row.bins, row.words);
  };
}

}  // namespace binfleet
