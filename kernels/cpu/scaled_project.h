#ifndef BINFLEET_KERNELS_CPU_SCALED_PROJECT_H_
#define BINFLEET_KERNELS_CPU_SCALED_PROJECT_H_

#include "kernels/backend.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/tile_table.h"
#include "kernels/projecting.h"

namespace binfleet::cpu {

// Adds what `tiles` give to `into`, which has the window's Reduced cells.
void AddScaledTiles(const CellMap& map, Tiles tiles, const ScaledProjection& scaled, Word* into,
                    ThreadPool& pool);

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_SCALED_PROJECT_H_
