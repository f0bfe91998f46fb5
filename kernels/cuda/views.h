// What kernels are given. Every pointer is to device memory.
#ifndef BINFLEET_KERNELS_CUDA_VIEWS_H_
#define BINFLEET_KERNELS_CUDA_VIEWS_H_

#include <cstdint>

#include "core/bin_map.h"
#include "core/binner.h"
#include "core/column.h"
#include "core/likelihood.h"
#include "core/limits.h"
#include "core/row_classes.h"
#include "core/storage.h"
#include "kernels/cell_list.h"
#include "kernels/restriding.h"
#include "kernels/total.h"

namespace binfleet::cuda {

// An entry of the hash table from tiles to memory. It is free while `words` is null.
struct alignas(16) TileSlot {
  uint64_t tile;
  Word* words;
};

// Where cells lie: one flat run, and a hash table with linear probing for the other tiles.
struct CellMap {
  BF_HOST_DEVICE uint64_t FirstSlot(uint64_t tile) const {
    return (tile * 0x9e3779b97f4a7c15) >> (64 - slot_bits);
  }
  BF_HOST_DEVICE uint64_t NextSlot(uint64_t slot) const {
    return (slot + 1) & ((uint64_t{1} << slot_bits) - 1);
  }

  // Null if the cell's tile was never reserved.
  BF_HOST_DEVICE Word* Find(uint64_t cell) const {
    if (cell - flat_first < flat_cells) return flat + (cell - flat_first) * cell_words;
    if (slots == nullptr) return nullptr;
    const uint64_t tile = cell >> tile_shift;
    for (uint64_t i = FirstSlot(tile);; i = NextSlot(i)) {
      const TileSlot slot = slots[i];
      if (slot.words == nullptr) return nullptr;
      if (slot.tile == tile) return slot.words + (cell - (tile << tile_shift)) * cell_words;
    }
  }

  // As Find, for a cell that should be there unless it is kDropped.
  BF_HOST_DEVICE Word* Expect(uint64_t cell) const {
    if (cell == kDropped) return nullptr;
    Word* words = Find(cell);
    if (words == nullptr) ReportMiss();
    return words;
  }

  BF_HOST_DEVICE void ReportMiss() const {
    if (missed != nullptr) *missed = 1;
  }

  Storage storage = Storage::kDouble;
  uint32_t cell_words = 1;
  int tile_shift = 0;
  int slot_bits = 0;
  Word* flat = nullptr;
  uint64_t flat_first = 0;
  uint64_t flat_cells = 0;
  TileSlot* slots = nullptr;
  uint32_t* missed = nullptr;  // Null if a missing tile is not an error.
  double weight_scale = 1;     // The WeightScale of fixed cells.
};

// How a kernel finds the bins along an axis.
enum class BinMethod : uint8_t { kGuess, kGuide, kInteger, kExact };

struct CoordinateView {
  Binner binner;
  Column column;
  // They share a word, since a kernel's arguments have room for little more than kMaxAxes of these.
  union {
    double scale = 0;   // For kGuess: the bins for each unit of a plain regular axis.
    const Word* guide;  // For kGuide: a StepGuide.
  };
};

// Entries [begin, end) of Events or Entries. Entry e is weight e % width of row e / width.
struct RowsView {
  static constexpr uint64_t kMaxEntries = uint64_t{1} << 31;

  uint64_t begin = 0;
  uint64_t end = 0;
  uint32_t width = 1;
  uint32_t rank = 0;
  // The fast paths mark a dropped row by the top bit of its cell, or of its offset.
  bool regular = true;        // Every method is kGuess, and every cell is below 2^63.
  bool short_offsets = true;  // Every offset is below 2^31.
  Column offsets;             // Of each row, if it has been binned. They replace the coordinates.
  Column group;
  const uint64_t* bases = nullptr;  // If null, every entry has `base`.
  uint64_t base = 0;                // 0 where there are offsets.
  Column weight = 1;
  Column sample;
  BinMethod methods[kMaxAxes] = {};
  CoordinateView coordinates[kMaxAxes];
};

// Kernels for this type have every BinMethod, and groups, on their fast path. That takes registers
// which would cost plain regular axes up to a quarter of their rate. The rows are not binned yet,
// and have one weight each.
struct IrregularRows : RowsView {};

inline bool IsIrregular(const RowsView& rows) {
  return rows.width == 1 && !rows.offsets.present() && (!rows.regular || rows.bases != nullptr);
}

// The same rows, each with its offset within its block for a cell.
inline RowsView OneEntryPerRow(RowsView rows) {
  rows.end /= rows.width;
  rows.width = 1;
  rows.bases = nullptr;
  rows.base = 0;
  return rows;
}

// Rows of `width` weights. A row's key is its group and bins.
struct SpreadView {
  uint32_t rows = 0;
  uint32_t width = 0;
  uint32_t no_key = 0;  // Of a dropped row. It is above all others.
  Restriding offsets;
  const uint64_t* bases = nullptr;
  Column weight;
  Column sample;
};

// A hash table of 2^bits slots, whose states start as zeros.
struct ClassTable {
  int64_t* keys = nullptr;
  uint32_t* earlier = nullptr;
  uint32_t* states = nullptr;
  int bits = 0;
};

// Gives rows the same class if they have the same key in `column`.
struct ClassView {
  ClassColumn column;
  uint32_t* classes = nullptr;
  bool refines = false;  // They must also have had the same class before.
  ClassTable table;
  uint32_t* count = nullptr;  // If it ends above the limit, the classes mean nothing.
  uint32_t limit = 0;
  uint32_t* first_rows = nullptr;  // Of the classes 0 to `limit`. They start as UINT32_MAX.
};

// A run of Sums: the cell that it starts at, and how many cells of the batch come before it.
struct RunStart {
  uint64_t cell;
  uint64_t position;
};

// Cells [begin, end) of Sums.
struct SumsView {
  uint64_t begin = 0;
  uint64_t end = 0;
  const RunStart* runs = nullptr;
  uint64_t run_count = 0;
  const Word* words = nullptr;  // From cell `begin` on.
};

// Cells [begin, end) of a CellList.
struct ListView {
  BF_HOST_DEVICE Word* cell(uint64_t i) const { return words + i * cell_words; }

  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t* numbers = nullptr;
  Word* words = nullptr;
  uint32_t cell_words = 1;
};

inline ListView ViewList(CellList list, uint32_t cell_words) {
  if (list.count == 0) return {.cell_words = cell_words};
  return {0, list.count, list.numbers(), list.words(cell_words), cell_words};
}

// Takes the entries that have no tile, in any order.
struct Unplaced {
  ListView list;
  uint32_t* count = nullptr;
};

struct WordCopy {
  const Word* from;
  Word* to;
  uint64_t count;
};

// The arguments of ListKernels::Merge, and two numbers for each entry of `sorted`.
struct MergeView {
  Storage storage = Storage::kDouble;
  ListView unique;
  ListView sorted;
  uint32_t* ranks = nullptr;  // The cells of `unique` up to its number.
  uint32_t* added = nullptr;  // The numbers up to its own that `unique` lacks.
  ListView out;
};

// An AxisMap whose segments are in device memory.
struct AxisMapView {
  uint64_t extent = 1;
  uint64_t inverse = 0;  // 2^64 / extent, rounded down, since a GPU is slow to divide.
  uint64_t stride = 0;
  const Segment* segments = nullptr;
  uint64_t segment_count = 0;  // With none, every bin stays as it is.
};

// The cells of `tiles` or of a list, on their way to the cells [first, first + count) of a
// projection.
struct ProjectionView {
  CellMap source;
  const uint64_t* tiles = nullptr;
  ListView list;  // If there are no tiles.
  uint64_t cells = 0;
  const uint64_t* bases = nullptr;        // Of the blocks [first_block, first_block + blocks).
  const double* block_factors = nullptr;  // Of the same. Null if all are 1.
  uint64_t first_block = 0;
  uint64_t blocks = 0;
  uint64_t first = 0;
  uint64_t count = 0;
  Factors factors;  // For a ScaledProjection.
  int rank = 0;
  AxisMapView axes[kMaxAxes];
};

struct ReducedCells {
  BF_HOST_DEVICE Word* cell(uint64_t i) const {
    return words + i * CellFormat::Reduced(storage).words();
  }

  Storage storage = Storage::kDouble;
  Word* words = nullptr;
  uint64_t count = 0;
};

// The arguments of Backend::SumNll.
struct NllView {
  ReducedCells observed;
  ReducedCells expected;
  const CountedBins* axes = nullptr;
  uint64_t rank = 0;
  uint64_t first = 0;
};

// Compensated numbers, and room to split each into parts that an all-reduce can add exactly.
struct SplitView {
  Word* numbers = nullptr;
  uint64_t count = 0;
  int32_t* exponents = nullptr;  // A finite number is smaller than two to this power.
  LongSum* parts = nullptr;
};

// Copies of the cells [first, first + cells) in each block's shared memory. None if `copies` is 0.
struct PrivateCopies {
  uint64_t first = 0;
  uint32_t cells = 0;
  uint32_t copies = 0;  // A power of two.
  bool counts = false;  // A cell is a 32-bit count of entries.
  bool paired = false;  // See tuning::kMaxPairedCopies.
  size_t bytes = 0;
};

// The fixed cells [first, first + cells), cut into slabs that each fit in shared memory. None if
// `count` is 0.
struct Slabs {
  uint64_t first = 0;
  uint32_t cells = 0;
  // Unless it is 0, the entries' offsets are 32-bit keys that count cells from `first`, and are
  // sorted into ranges of 2^range_bits cells. Otherwise all cells are one range.
  int range_bits = 0;
  uint32_t count = 0;   // In a range.
  uint32_t width = 0;   // In cells.
  uint32_t copies = 0;  // Of each cell. A power of two.
  size_t bytes = 0;
};

// A sum of magnitudes, unless it has passed kMaxMagnitude or met a bad weight.
struct Weighed {
  uint64_t magnitude = 0;
  bool refused = false;
};

// The cells [first, first + cells), assigned round-robin to buckets whose 32-bit counts each fit in
// shared memory. None if `cells` is 0.
struct Buckets {
  static constexpr uint16_t kEmpty = UINT16_MAX;  // Marks a slot that holds no entry.
  // Cells are assigned in groups that fill a sector of the cache.
  static constexpr int kGroupBits = 2;
  static constexpr uint32_t kInGroup = (1 << kGroupBits) - 1;

  // These count cells from `first`.
  BF_HOST_DEVICE uint32_t BucketOf(uint32_t cell) const {
    return (cell >> kGroupBits) & (count() - 1);
  }
  BF_HOST_DEVICE uint32_t PlaceOf(uint32_t cell) const {
    return ((cell >> bits) & ~kInGroup) | (cell & kInGroup);
  }
  BF_HOST_DEVICE uint32_t CellAt(uint32_t bucket, uint32_t place) const {
    return ((place & ~kInGroup) << bits) | (bucket << kGroupBits) | (place & kInGroup);
  }

  BF_HOST_DEVICE uint32_t count() const { return 1U << bits; }
  BF_HOST_DEVICE uint32_t places() const { return (PlaceOf(cells - 1) | kInGroup) + 1; }

  uint64_t first = 0;
  uint32_t cells = 0;
  int bits = 0;
  uint16_t* slots = nullptr;  // The places of entries, by bucket and then by round.
};

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_VIEWS_H_
