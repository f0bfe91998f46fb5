// A file lists the labels of each axis, but a book creates labels only with blocks. A drop takes a
// label out with the last block that has it, so a block must not pair labels of unrelated tasks.
#ifndef BINFLEET_CLIENT_FORMATS_LABEL_BLOCKS_H_
#define BINFLEET_CLIENT_FORMATS_LABEL_BLOCKS_H_

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/layout.h"
#include "core/ledger_entry.h"

namespace binfleet {

// Gives `add` the bins of blocks that create, in their order, the labels that `spec` has beyond
// those of `booked`. Where that order allows, all labels of a block are from one of `filled`.
// Then come the outer bins of ranges that have grown, since those may have no cells.
absl::Status ForEachLabelBlock(const Layout& booked, const Spec& spec,
                               std::span<const FilledHistogram* const> filled,
                               absl::FunctionRef<absl::Status(std::span<const uint64_t>)> add);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_LABEL_BLOCKS_H_
