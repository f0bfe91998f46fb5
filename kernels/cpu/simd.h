// The loops that are compiled for several instruction sets, of which Highway picks one at run time.
#ifndef BINFLEET_KERNELS_CPU_SIMD_H_
#define BINFLEET_KERNELS_CPU_SIMD_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "core/binner.h"
#include "core/storage.h"
#include "kernels/cpu/edge_guide.h"

// Each further target would compile the loops once more, for little gain. Include Highway after it.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))

namespace binfleet::cpu {

// Values [first, first + count) of a column, converted as Column::At does: in place if they have
// the type already, and otherwise in `buffer`.
const double* Widen(const Column& column, size_t first, size_t count, double* buffer);
const int64_t* Widen(const Column& column, size_t first, size_t count, int64_t* buffer);

// Sets cells[i] to starts[i] + stride * (the bin of values[i]), or to kDropped if the start or the
// bin is. `values` are float64 if the binner takes floats, and otherwise int64 or uint64. `cells`
// may be `starts`.
void AddBins(const Binner& binner, const std::optional<EdgeGuide>& guide, const Column& values,
             const uint64_t* starts, uint64_t* cells);

// Adds each row of `width` weights, of the storage's WeightOf, to the cells from firsts[row] on,
// unless that is kDropped. Means have a sample for each row.
void AddRuns(Storage storage, Word* cells, std::span<const uint64_t> firsts, const void* weights,
             size_t width, const double* samples);

// The cell at `offset` from `start`, unless either is kDropped.
inline uint64_t CellAt(uint64_t start, uint64_t offset) {
  return start == kDropped || offset == kDropped ? kDropped : start + offset;
}

inline uint64_t OffsetOfBin(const Binner& binner, uint64_t bin) {
  return bin == kDropped ? kDropped : bin * binner.stride;
}

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_SIMD_H_
