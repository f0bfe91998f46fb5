// One thread's work of adding chunks to cells. The functions that return a bool return false if a
// cell was skipped because its tile is not reserved.
#ifndef BINFLEET_KERNELS_CPU_SCATTER_H_
#define BINFLEET_KERNELS_CPU_SCATTER_H_

#include <cstddef>
#include <span>
#include <vector>

#include "kernels/cpu/chunk_reader.h"
#include "kernels/cpu/tile_table.h"
#include "kernels/sparse/sparse_cells.h"

namespace binfleet::cpu {

// An entry whose cell has been found.
struct Located {
  Word* cell;
  Word weight;  // The bits of the storage's WeightOf.
  double sample;
};

using Bucket = std::vector<Located>;

// Appends each entry of a chunk of width 1 to a bucket. A cell always goes to the same one. An
// entry with no tile goes to `rest` as a cell of its own, unless that is null.
bool Locate(const CellMap& map, const Chunk& chunk, std::span<Bucket> buckets, SparseCells* rest);

// Adds a bucket's entries to their cells, and empties it.
void FlushBucket(Storage storage, Bucket& bucket);

// Adds the parts of a chunk's runs that lie in the tiles of thread `owner`, out of `owners`
// threads.
bool ScatterRuns(const CellMap& map, const Chunk& chunk, size_t owner, size_t owners);

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_SCATTER_H_
