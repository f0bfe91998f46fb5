// A read as devices work it out: sums of projections, of stored cells or of computed ones.
#ifndef BINFLEET_CORE_PLANNED_SUM_H_
#define BINFLEET_CORE_PLANNED_SUM_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "core/cell_function.h"
#include "core/compensated.h"
#include "core/layout.h"
#include "core/projection.h"
#include "core/reduction.h"

namespace binfleet {

struct ComputedCells;

struct PlannedTerm {
  Projection projection;  // With a base for each of the source's blocks.
  Factors factors;
  size_t stored = 0;  // The source's position among the read's StoredTerms, unless it is computed.
  std::shared_ptr<ComputedCells> computed = nullptr;
};

struct PlannedSum {
  bool has_computed_terms() const {
    for (const PlannedTerm& term : terms) {
      if (term.computed != nullptr) return true;
    }
    return false;
  }

  std::vector<PlannedTerm> terms;
  Storage storage = Storage::kDouble;
  Reduction reduction = Reduction::kSum;
};

// The result of an operation. It is never stored: the runs that a read needs are computed in turn.
struct ComputedCells {
  struct Operand {
    PlannedSum sum;
    uint64_t count = 0;  // Of the sum's cells.
    Projection lookup;   // Finds the operand's cell for each computed one.
    VarianceSource variance = VarianceSource::kUnknown;
    // All of a small operand's cells, Reduced, once they have taken the place of its terms.
    std::vector<Word> cells = {};
  };

  CellFunction function;
  Storage storage = Storage::kDouble;  // Or Weight.
  uint64_t count = 0;
  std::vector<Operand> operands;
  uint64_t stored_cells = 0;  // Of the histograms behind it.
  bool keeps_zeros = true;    // A cell is empty where no term reaches its operands.
};

// The cells of a histogram at one moment, as far as labels go.
struct Shape {
  uint64_t cells() const { return blocks.size() * layout->cells_per_block(); }

  std::shared_ptr<const Layout> layout;  // Its growing axes list their present labels.
  std::vector<BlockLabels> blocks;       // One with no labels if no axis grows.
  bool weighted = false;                 // Some fill had weights.
  uint64_t magnitude = 0;                // See MagnitudeOfWeights.
  uint64_t stored_cells = 0;             // As many as its memory would hold densely.
  bool has_partial_cells = false;        // Several devices may each hold a part of one cell.
};

// The result keeps its axes in the source's order, which is what makes Projection::Bounds tight.
struct Plan : PlannedSum {
  Shape result;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_PLANNED_SUM_H_
