#ifndef BINFLEET_KERNELS_CPU_PROJECT_H_
#define BINFLEET_KERNELS_CPU_PROJECT_H_

#include <span>

#include "core/projection.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/tile_table.h"

namespace binfleet::cpu {

// Adds the cells `window` of the projection's result to `result`.
void ProjectTiles(const TileTable& table, const Projection& projection, Run window,
                  std::span<Word> result, ThreadPool& pool);

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_PROJECT_H_
