// How cells pass between files, fleets and memory: by their bins, which all of them agree on.
#ifndef BINFLEET_CLIENT_FORMATS_CELLS_CELL_ROW_H_
#define BINFLEET_CLIENT_FORMATS_CELLS_CELL_ROW_H_

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "client/divisor.h"
#include "core/spec.h"

namespace binfleet {

// Neighbouring cells along one axis. Some may be empty.
struct CellRow {
  std::span<const uint64_t> bins;  // Of the first cell, with underflow as bin 0.
  size_t axis = 0;                 // It means nothing if there is one cell.
  std::span<const Word> words;
};
using CellRowSink = std::function<absl::Status(const CellRow&)>;

// Passes on each cell that is not empty as a row of its own, whose bins the sink may change.
absl::Status ForEachCell(
    const CellRow& row, Storage storage,
    absl::FunctionRef<absl::Status(std::span<uint64_t> bins, std::span<const Word> cell)> sink);

// Several growing axes can span more cells than 64 bits can number.
using CellKey = Uint128;

// Takes consecutive cells.
using KeyedSink = std::function<absl::Status(CellKey first, std::span<const Word> words)>;

std::vector<uint64_t> ExtentsOf(const Spec& spec);

// The product, which may be beyond any integer.
double CountCells(std::span<const uint64_t> extents);

// Numbers the cells of an array in C order, as if its `leading` axes came first. It must have
// fewer than 2^128 cells.
class CellOrder {
 public:
  explicit CellOrder(std::vector<uint64_t> extents, std::span<const size_t> leading = {});

  const std::vector<uint64_t>& extents() const { return extents_; }
  bool is_c_order() const { return c_order_; }

  CellKey Key(std::span<const uint64_t> bins) const;
  void FindBins(CellKey key, std::span<uint64_t> bins) const;
  // The bin of each key on one axis.
  void FindBinsOnAxis(std::span<const CellKey> keys, size_t axis, std::span<uint64_t> bins) const;

  // Passes on a row, whole if its cells are consecutive in this order.
  absl::Status Place(const CellRow& row, Storage storage, const KeyedSink& sink) const;

  // The inverse: passes on consecutive cells as rows.
  absl::Status Split(CellKey first, std::span<const Word> words, Storage storage,
                     const CellRowSink& sink) const;

  // The shape of boxes of at most `cells` cells that are consecutive in this order, and that are
  // one bin wide on the leading axes.
  std::vector<uint64_t> BoxShape(uint64_t cells) const;

 private:
  std::vector<uint64_t> extents_;
  size_t leading_;
  std::vector<size_t> axes_;  // From the slowest to the fastest.
  bool c_order_;
  bool narrow_;  // Whether all keys and strides fit in 64 bits.
  std::vector<CellKey> strides_;
  std::vector<Divisor> divisors_;  // The extents.
};

// A rectangular part of an array.
struct Box {
  // The box that starts there, less what lies outside the array.
  static Box Clipped(std::vector<uint64_t> start, std::vector<uint64_t> shape,
                     std::span<const uint64_t> extents);

  uint64_t cells() const;

  std::vector<uint64_t> start;
  std::vector<uint64_t> shape;
};

// Steps through an array in C order. Returns false, with `bins` back at zero, after the last step.
bool NextBins(std::span<uint64_t> bins, std::span<const uint64_t> steps,
              std::span<const uint64_t> extents);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_CELLS_CELL_ROW_H_
