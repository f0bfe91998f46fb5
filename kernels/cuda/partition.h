#ifndef BINFLEET_KERNELS_CUDA_PARTITION_H_
#define BINFLEET_KERNELS_CUDA_PARTITION_H_

#include "absl/status/status.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/tile_table.h"
#include "kernels/cuda/views.h"

namespace binfleet::cuda {

// Sorts the entries into ranges of memory that fit the cache, and then adds them, so that each
// range is fetched once. With slabs, each slab is a range. If the device has no room, it adds the
// entries unsorted.
absl::Status FillPartitioned(Context& context, const TileTable& table, RowsView rows,
                             const Slabs& slabs);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_PARTITION_H_
