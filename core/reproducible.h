// What the host does for reproducible histograms: check them, and turn their sums into doubles.
#ifndef BINFLEET_CORE_REPRODUCIBLE_H_
#define BINFLEET_CORE_REPRODUCIBLE_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "core/column.h"
#include "core/spec.h"

namespace binfleet {

inline constexpr double kDefaultMaxWeight = 1e6;

// Makes `storage`, `reproducible` and `max_weight` agree, or says why they cannot.
absl::Status NormalizeStorage(Spec& spec);

// The functions below take normalized specs.

// For a fixed storage, the largest power of two that brings max_weight to 1 or less.
double WeightScale(const Spec& spec);

// Sorts the labels of the growing axes if the spec is reproducible.
void SortLabels(Spec& spec);

// Checks `count` weights on the host, and gives what they add to the histogram's magnitude. That
// is 0 for the storages that cannot wrap.
absl::StatusOr<uint64_t> MagnitudeOfWeights(const Spec& spec, const Column& weight, size_t count);
absl::StatusOr<uint64_t> MagnitudeOfCells(Storage storage, std::span<const Word> cells);

// The spec of an ordinary histogram that holds the rounded sums.
Spec RoundedSpec(Spec spec);

// Rounds fixed cells to the nearest cells of the RoundedStorage. Both may start at one address.
void RoundSums(const Spec& spec, std::span<const Word> cells, Word* rounded);

// The inverse of RoundSums for one cell, possibly in place. Fails if a fixed cell cannot hold the
// sums.
absl::Status ToFixedCell(const Spec& spec, const Word* rounded, Word* cell);

// As Summarize in core/storage.h, but for the fixed storages too.
CellSummary Summarize(const Spec& spec, const Word* cell);

}  // namespace binfleet

#endif  // BINFLEET_CORE_REPRODUCIBLE_H_
