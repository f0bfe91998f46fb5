// What remains of a ledger after an edit of its book.
#ifndef BINFLEET_CORE_LEDGER_EDITS_H_
#define BINFLEET_CORE_LEDGER_EDITS_H_

#include <set>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/booked_histogram.h"
#include "core/label_selection.h"
#include "core/ledger.h"

namespace binfleet {

// Takes the remaining entries in order, each with the position of its key's first entry before the
// edit.
using KeepEntry = absl::FunctionRef<void(size_t position, const LedgerEntry&)>;

// For histograms that are removed or reset. No key has counted for them any more, and one that has
// no cells elsewhere is forgotten. `booked` is the book before the edit.
void EraseHistograms(const Ledger& ledger, std::span<const BookedHistogram> booked,
                     const std::set<std::string>& histograms, KeepEntry keep);

// Forgets the keys whose cells are selected, and those with no cells that may be of the same work.
// Refuses, before it calls `keep`, if a key may have cells on both sides. `affected` are the
// histograms that have selected cells.
absl::Status EraseLabels(const Ledger& ledger, std::span<const BookedHistogram> affected,
                         std::span<const BookedHistogram> booked, const LabelSelection& selection,
                         KeepEntry keep);

}  // namespace binfleet

#endif  // BINFLEET_CORE_LEDGER_EDITS_H_
