#ifndef BINFLEET_KERNELS_CPU_PROJECT_LISTS_H_
#define BINFLEET_KERNELS_CPU_PROJECT_LISTS_H_

#include <span>

#include "kernels/backend.h"
#include "kernels/cpu/thread_pool.h"

namespace binfleet::cpu {

// Adds what the lists give to the cells `window` of the projection's result to the Reduced cells
// `into`.
absl::Status AddLists(Storage storage, std::span<const CellList> lists,
                      const Projection& projection, Run window, Word* into, ThreadPool& pool);

// The same for a ScaledProjection.
absl::Status AddScaledLists(Storage storage, std::span<const CellList> lists,
                            const ScaledProjection& scaled, Word* into, ThreadPool& pool);

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_PROJECT_LISTS_H_
