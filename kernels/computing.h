// How any device finds the operands of a computed cell, and writes it.
#ifndef BINFLEET_KERNELS_COMPUTING_H_
#define BINFLEET_KERNELS_COMPUTING_H_

#include <cstdint>
#include <span>
#include <vector>

#include "core/cell_function.h"
#include "kernels/backend.h"
#include "kernels/projecting.h"

namespace binfleet {

struct LookupAxis {
  uint64_t extent = 1;
  uint64_t stride = 0;
};

// An operand, with its arrays on the device.
struct OperandView {
  BF_HOST_DEVICE OperandCell Find(uint64_t cell) const {
    if (bases == nullptr) return {nullptr, storage, variance};
    uint64_t place = 0;
    for (uint64_t i = rank; i-- > 0;) {
      place += cell % axes[i].extent * axes[i].stride;
      cell /= axes[i].extent;
    }
    const uint64_t base = bases[cell - first_block];
    if (base == kDropped) return {nullptr, storage, variance};
    return {words + (base + place - first) * CellFormat::Reduced(storage).words(), storage,
            variance};
  }

  Storage storage = Storage::kDouble;
  VarianceSource variance = VarianceSource::kUnknown;
  const Word* words = nullptr;
  uint64_t first = 0;
  const LookupAxis* axes = nullptr;
  uint64_t rank = 0;
  const uint64_t* bases = nullptr;  // From `first_block` on. Null if there is no such operand.
  uint64_t first_block = 0;
};

struct ComputationView {
  // Writes cell i of the run.
  BF_HOST_DEVICE void Compute(uint64_t i) const {
    const CellFunction::Result result =
        function(operands[0].Find(first + i), operands[1].Find(first + i));
    // Adding zero turns -0 into 0, so that the cell is empty.
    out[i * cell_words] = AsWord(result.value + 0.0);
    if (cell_words == 2) out[2 * i + 1] = AsWord(result.variance);
  }

  CellFunction function;
  OperandView operands[2];
  uint64_t first = 0;
  uint64_t count = 0;
  Word* out = nullptr;
  uint64_t cell_words = 1;
};

// The arrays of an operand's lookup, as far as a run of computed cells needs them.
struct LookupTables {
  LookupTables(const Projection& lookup, Run cells) {
    for (const AxisMap& axis : JoinAxes(lookup.axes)) axes.push_back({axis.extent, axis.stride});
    const uint64_t block_cells = lookup.cells_per_block();
    first_block = cells.first / block_cells;
    bases =
        std::span(lookup.bases)
            .subspan(first_block, (cells.first + cells.count - 1) / block_cells + 1 - first_block);
  }

  // The two arrays are copies of this one's on the device.
  OperandView View(const Computation::Operand& operand, const LookupAxis* device_axes,
                   const uint64_t* device_bases) const {
    return {operand.cells->format().storage,
            operand.variance,
            operand.cells->data(),
            operand.first,
            device_axes,
            axes.size(),
            device_bases,
            first_block};
  }

  std::vector<LookupAxis> axes;
  std::span<const uint64_t> bases;
  uint64_t first_block = 0;
};

// All but the operands.
inline ComputationView ViewComputation(const Computation& computation, CellRun into) {
  const uint64_t words = into.cells.format().words();
  return {.function = computation.function,
          .first = computation.cells.first,
          .count = computation.cells.count,
          .out = into.cells.data() + (computation.cells.first - into.first) * words,
          .cell_words = words};
}

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_COMPUTING_H_
