// When histograms can be added, and how their bins then line up.
#ifndef BINFLEET_CLIENT_FORMATS_CELLS_ALIGNMENT_H_
#define BINFLEET_CLIENT_FORMATS_CELLS_ALIGNMENT_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/formats/cells/strip.h"

namespace binfleet {

// For each of `names`, its position in `wanted`. They must be the same but for their order.
// `other` says in an error whose names `wanted` are.
absl::StatusOr<std::vector<size_t>> MatchNames(std::span<const std::string> names,
                                               std::span<const std::string> wanted,
                                               const std::string& other);

// Checks that the cells of `from` can be added to those of `into`, and appends the labels that
// `into` lacks. An axis that counts other labels in its overflow bin cannot take new ones.
absl::Status Unite(Spec& into, const Spec& from);

// Moves cells to the bins that their labels have in `into`, which has been united with `from`.
StripSink AlignLabels(const Spec& into, const Spec& from, StripSink sink);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_CELLS_ALIGNMENT_H_
