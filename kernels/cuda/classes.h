#ifndef BINFLEET_KERNELS_CUDA_CLASSES_H_
#define BINFLEET_KERNELS_CUDA_CLASSES_H_

#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "core/row_classes.h"
#include "kernels/cuda/context.h"

namespace binfleet::cuda {

// As Backend::Classify.
absl::StatusOr<std::optional<RowClasses>> ClassifyRows(Context& context,
                                                       std::span<const ClassColumn> columns);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_CLASSES_H_
