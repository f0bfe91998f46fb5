#ifndef BINFLEET_KERNELS_CPU_CHUNK_READER_H_
#define BINFLEET_KERNELS_CPU_CHUNK_READER_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/batch.h"
#include "core/layout.h"
#include "kernels/cpu/edge_guide.h"

namespace binfleet::cpu {

// Events or entries, in one form.
struct Source {
  // True if each row has enough weights, for consecutive cells, to be added as a run.
  bool HasRuns() const;

  const Layout& layout;
  const Events& events;
  Column cells;  // Of entries. They stand in for the coordinates, groups and bases.
};

// A regular axis that has both flow bins and no other, and a chunk's values on it.
struct PlainAxis {
  static bool Suits(const Binner& binner) {
    return binner.rule == Binner::Rule::kRegular && binner.underflow && binner.overflow &&
           !binner.nanflow;
  }

  const Binner* binner;
  const double* values;
};

// A few rows, binned and with their numbers widened. Item i adds `width` weights to the cells from
// cells[i] on, unless that is kDropped.
struct Chunk {
  std::span<const uint64_t> cells;
  size_t width = 1;
  const void* weights = nullptr;    // Of the storage's WeightOf. Null means 1, at width 1 alone.
  const double* samples = nullptr;  // One an item, for means alone.
  std::span<const PlainAxis> unbinned;  // Their offsets are yet to be added to the cells.
  bool cells_are_equal = false;
};

// Turns rows into chunks, for one thread.
class ChunkReader {
 public:
  enum class ItemKind : uint8_t {
    kRuns,          // An item is a row.
    kEntries,       // An item is a single weight.
    kPartlyBinned,  // The same, but plain axes may be left unbinned.
  };

  ChunkReader(const Source& source, ItemKind items);

  // Calls `visit` with the chunks of `rows`, in order.
  template <typename Visitor>
  void ForEachChunk(Run rows, const Visitor& visit) {
    for (size_t done = 0; done < rows.count; done += max_rows_) {
      visit(Read(rows.first + done, std::min<size_t>(max_rows_, rows.count - done)));
    }
  }

 private:
  Chunk Read(size_t first, size_t count);
  const uint64_t* BinRows(size_t first, size_t count);
  const uint64_t* SpreadCells(size_t first, size_t count, const uint64_t* offsets);
  const void* ReadWeights(size_t first, size_t count);
  const double* ScaleWeights(size_t first, size_t count);
  const double* ReadSamples(size_t first, size_t count);
  const uint64_t* BasesOf(size_t row) const;

  const Source& source_;
  const Events& events_;
  const bool spreads_;  // A row becomes several items.
  const bool leaves_plain_axes_;
  const size_t max_rows_;
  uint64_t scalar_offset_ = 0;                    // What the scalar coordinates add to each cell.
  std::vector<std::optional<EdgeGuide>> guides_;  // By axis.
  std::vector<uint64_t> starts_;
  std::vector<uint64_t> cells_;
  std::vector<uint64_t> spread_cells_;
  std::vector<double> reals_;  // This and the next hold one axis's values, and at last the weights.
  std::vector<int64_t> integers_;
  std::vector<double> samples_;
  std::vector<PlainAxis> unbinned_;
  std::vector<std::vector<double>> unbinned_values_;  // By axis, for those that are widened.
};

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_CHUNK_READER_H_
