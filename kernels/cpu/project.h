#ifndef BINFLEET_KERNELS_CPU_PROJECT_H_
#define BINFLEET_KERNELS_CPU_PROJECT_H_

#include <span>

#include "absl/status/status.h"
#include "core/projection.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/tile_table.h"

namespace binfleet::cpu {

// Writes what `tiles` give to the cells `window` of the projection's result to `result`, whose
// Reduced cells start as zeros.
absl::Status ProjectTiles(const CellMap& map, std::span<const uint64_t> tiles,
                          const Projection& projection, Run window, Word* result, ThreadPool& pool);

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_PROJECT_H_
