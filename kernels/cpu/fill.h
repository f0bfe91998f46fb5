// Shares a batch among threads, so that no two write to the same cell.
#ifndef BINFLEET_KERNELS_CPU_FILL_H_
#define BINFLEET_KERNELS_CPU_FILL_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cpu/chunk_reader.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/tile_table.h"
#include "kernels/sparse/sparse_cells.h"

namespace binfleet::cpu {

// Returns false if a cell was skipped because its tile is not reserved.
bool FillCells(const Source& source, const CellMap& map, ThreadPool& pool);

// Adds the entries that lie in reserved tiles, and returns the others, as each thread found them.
std::vector<SparseCells> FillOrListCells(const Source& source, const CellMap& map,
                                         ThreadPool& pool);

// As Backend::Bin.
void BinRows(const Layout& layout, const Events& events, std::span<uint64_t> offsets,
             ThreadPool& pool);

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_FILL_H_
