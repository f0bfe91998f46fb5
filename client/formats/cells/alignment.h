// When histograms can be added, and how their bins then line up.
#ifndef BINFLEET_CLIENT_FORMATS_CELLS_ALIGNMENT_H_
#define BINFLEET_CLIENT_FORMATS_CELLS_ALIGNMENT_H_

#include "absl/status/status.h"
#include "client/formats/cells/cell_row.h"

namespace binfleet {

// Checks that the cells of `from` can be added to those of `into`, and gives `into` the labels and
// ranges that it lacks. An axis that counts other labels in its overflow bin cannot take new ones.
absl::Status MergeAxes(Spec& into, const Spec& from);

// Moves cells to the bins that their labels have in `into`, which has been merged with `from`.
CellRowSink AlignLabels(const Spec& into, const Spec& from, CellRowSink sink);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_CELLS_ALIGNMENT_H_
