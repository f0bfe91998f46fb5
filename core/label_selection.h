// The cells that a drop takes: in each histogram that has all of these growing axes, those with one
// of the labels on every one of them.
#ifndef BINFLEET_CORE_LABEL_SELECTION_H_
#define BINFLEET_CORE_LABEL_SELECTION_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/label.h"
#include "core/layout.h"
#include "core/ledger_entry.h"

namespace binfleet {

using LabelSelection = std::map<std::string, std::set<Label>>;  // By the names of axes.

// "process='wjets'", or "year=[2017, 2018], process='dy'".
std::string DescribeSelection(const LabelSelection& selection);
std::string QuoteLabel(const Label& label);

// The position of a named category axis among the growing axes.
std::optional<size_t> FindGrowingAxis(const Layout& layout, const std::string& name);

// Where a task's cells in one histogram lie.
struct LabelOverlap {
  enum class Kind : uint8_t { kOutside, kInside, kUnclear };

  Kind kind;
  std::string reason;  // Unless they are inside: why some would stay, or might.
};
LabelOverlap FindOverlap(const FilledHistogram& filled, const Layout& layout,
                         const LabelSelection& selection);

}  // namespace binfleet

#endif  // BINFLEET_CORE_LABEL_SELECTION_H_
