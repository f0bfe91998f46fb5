#ifndef BINFLEET_KERNELS_CPU_CPU_LISTS_H_
#define BINFLEET_KERNELS_CPU_CPU_LISTS_H_

#include <memory>

#include "kernels/cell_list.h"
#include "kernels/memory_budget.h"

namespace binfleet::cpu {

// Working memory.
absl::StatusOr<std::unique_ptr<ListMemory>> NewList(size_t capacity, size_t cell_words);

// `budget` must outlive the result and its pages.
std::unique_ptr<ListKernels> NewListKernels(Storage storage, MemoryBudget& budget, size_t threads);

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_CPU_LISTS_H_
