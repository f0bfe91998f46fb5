// Chooses how a batch is added to its cells: private copies, buckets, slabs, a partition, teams,
// sorted rows or global atomics.
#ifndef BINFLEET_KERNELS_CUDA_STRATEGY_H_
#define BINFLEET_KERNELS_CUDA_STRATEGY_H_

#include <cstdint>

#include "core/batch.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/views.h"

namespace binfleet::cuda {

struct Workload {
  Storage storage = Storage::kDouble;
  Run cells = {};  // The entries go to no reserved cell outside these.
  uint64_t entries = 0;
  bool counts = false;  // Every weight is 1.
  bool totals = false;  // The cells are Totals.
};

// None, if the cells do not fit in shared memory or the entries are too few.
PrivateCopies PlanCopies(const Gpu& gpu, const Workload& work);

// None, unless the entries are counts, and many, and the cells are few enough.
Buckets PlanBuckets(const Gpu& gpu, const Workload& work);

// None, unless the cells are fixed and few enough, and the entries many.
Slabs PlanSlabs(const Gpu& gpu, const Workload& work);

bool PartitionPays(const Gpu& gpu, const Workload& work, uint64_t resident_bytes);

// Of a partition's sort, for cells that span this much memory.
int PartitionPasses(const Gpu& gpu, uint64_t bytes);

// For rows of `width` weights, each of which lies in one of so many groups and bins.
bool SummingRowsPays(uint64_t rows, uint32_t width, uint64_t groups, uint64_t bins);

// The teams of a block for such rows, with `keys` groups and bins in all. 0 if they must be sorted.
uint32_t PlanTeams(const Gpu& gpu, Storage storage, const Column& weight, uint32_t width,
                   uint32_t keys);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_STRATEGY_H_
