#include "client/formats/cells/alignment.h"

#include <algorithm>
#include <utility>

#include "core/axis.h"
#include "core/numbering.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Null if nothing differs that matters.
const char* FindDifference(const Axis& a, const Axis& b) {
  if (a.name != b.name) return "name";
  if (a.kind != b.kind || a.transform != b.transform || a.power != b.power) return "kind";
  if (a.underflow != b.underflow || a.overflow != b.overflow || a.nanflow != b.nanflow ||
      a.circular != b.circular) {
    return "flow bins";
  }
  if (a.is_category()) return nullptr;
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
    if (!AddLabelsOf(axis, from.axes[i])) {
      return Invalid(name, " differs in its labels, and its overflow bin may hold the others");
    }
  }
  return absl::OkStatus();
}

CellRowSink AlignLabels(const Spec& into, const Spec& from, CellRowSink sink) {
  std::vector<std::vector<uint64_t>> moves(from.axes.size());  // Empty where no bin moves.
  for (size_t i = 0; i < moves.size(); ++i) {
    const std::vector<Label>& labels = from.axes[i].labels;
    const std::vector<Label>& all = into.axes[i].labels;
    if (labels.size() <= all.size() && std::equal(labels.begin(), labels.end(), all.begin())) {
      continue;
    }
    const Numbering<Label> numbers(all);
    for (const Label& label : labels) moves[i].push_back(*numbers.Find(label));
    moves[i].push_back(all.size());  // Overflow.
  }
  if (std::ranges::all_of(moves, &std::vector<uint64_t>::empty)) return sink;
  return [moves = std::move(moves), storage = from.storage, sink = std::move(sink),
          moved = std::vector<uint64_t>(from.axes.size())](const CellRow& row) mutable {
    const auto move = [&](std::span<const uint64_t> bins, std::span<const Word> words) {
      for (size_t i = 0; i < bins.size(); ++i) {
        moved[i] = moves[i].empty() ? bins[i] : moves[i][bins[i]];
      }
      return sink({moved, row.axis, words});
    };
    return moves[row.axis].empty() ? move(row.bins, row.words) : ForEachCell(row, storage, move);
  };
}

}  // namespace binfleet
