#ifndef BINFLEET_KERNELS_CUDA_CUDA_LISTS_H_
#define BINFLEET_KERNELS_CUDA_CUDA_LISTS_H_

#include <memory>

#include "kernels/cell_list.h"
#include "kernels/cuda/context.h"

namespace binfleet::cuda {

// Working memory, whose address never changes. The caller has entered the context.
absl::StatusOr<std::unique_ptr<ListMemory>> NewList(Context& context, size_t capacity,
                                                    size_t cell_words);

std::unique_ptr<ListKernels> NewListKernels(Context& context, Storage storage);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_CUDA_LISTS_H_
