// Bins and scatters in one loop, so that the arithmetic, the reads of the input and the misses on
// the cells all overlap.
#ifndef BINFLEET_KERNELS_CPU_PIPELINE_H_
#define BINFLEET_KERNELS_CPU_PIPELINE_H_

#include "kernels/cpu/chunk_reader.h"
#include "kernels/cpu/tile_table.h"

namespace binfleet::cpu {

// For a flat map and a chunk of width 1. Returns false if a cell was skipped because its tile is
// not reserved.
bool BinAndScatter(const CellMap& map, const Chunk& chunk);

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_PIPELINE_H_
