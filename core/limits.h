// The limits that docs/limits.md states. Input past one is refused before any work is done.
#ifndef BINFLEET_CORE_LIMITS_H_
#define BINFLEET_CORE_LIMITS_H_

#include <cstddef>
#include <cstdint>

#include "absl/time/time.h"

namespace binfleet {

inline constexpr size_t kMaxAxes = 32;
// On one axis, so that a double holds every bin's number exactly.
inline constexpr uint64_t kMaxAxisBins = uint64_t{1} << 50;
// In all blocks. The margin keeps the end of the last tile or window below 2^64.
inline constexpr uint64_t kMaxCells = UINT64_MAX << 32;
inline constexpr uint64_t kMaxBlocks = uint64_t{1} << 24;
// For the label combinations of one histogram, as Footprint counts them.
inline constexpr uint64_t kMaxLabelBytes = uint64_t{128} << 20;
// In all transformed axes of a book, whose thresholds take about a microsecond a bin to find.
inline constexpr int64_t kMaxTransformedBins = int64_t{1} << 21;
// For axes that keep a table: variable, transformed and category axes.
inline constexpr int64_t kMaxListedBins = int64_t{1} << 20;
// For growing regular and integer axes: the bins as booked, and how far outside them a row may lie.
// Past kAlwaysGrownBins, the histogram that has grown to that row alone must keep to
// kMaxGrownCells.
inline constexpr int64_t kMaxGrowingBins = int64_t{1} << 30;
inline constexpr int64_t kMaxGrownBins = int64_t{1} << 20;
inline constexpr int64_t kAlwaysGrownBins = 1024;
inline constexpr uint64_t kMaxGrownCells = uint64_t{1} << 27;

// For names of books, histograms, axes and tasks, and for labels.
inline constexpr size_t kMaxNameBytes = 4096;
// For the numbers that are kept with one task: their values, and their names together.
inline constexpr size_t kMaxNumbers = size_t{1} << 16;
inline constexpr size_t kMaxNumberNameBytes = size_t{256} << 10;
inline constexpr size_t kMaxTerms = 4096;  // In a sum, with those of its operations.
inline constexpr int kMaxOperationDepth = 10;
inline constexpr uint64_t kMaxComputedBlocks = uint64_t{1} << 20;  // In a product or a quotient.
inline constexpr int kMaxOtherBooks = 255;                         // In one read.
inline constexpr int kMaxIndices = 1024;                           // In one selection.
// A read is refused if it would compute this many more cells than its histograms hold.
inline constexpr uint64_t kMaxProjectedCells = uint64_t{1} << 32;
inline constexpr int kMaxMessageBytes = 64 << 20;
// How long the fleet recognises a task that is sent again after its answer was lost.
inline constexpr absl::Duration kNonceLifetime = absl::Hours(1);

}  // namespace binfleet

#endif  // BINFLEET_CORE_LIMITS_H_
