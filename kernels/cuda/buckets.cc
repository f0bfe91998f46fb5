#include "kernels/cuda/buckets.h"

#include <algorithm>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {

absl::Status CountInBuckets(Context& context, const CellMap& map, RowsView rows, Buckets buckets) {
  const absl::MutexLock lock(&context.partition_mutex());
  const uint64_t end = rows.end;
  const uint64_t rounds =
      std::min((end - rows.begin - 1) / tuning::kRoundEntries + 1,
               context.partition_bytes() / (tuning::kRoundEntries * sizeof(uint16_t)));
  const uint64_t piece = rounds * tuning::kRoundEntries;
  const auto slots = context.fill_pool().Allocate<uint16_t>(piece);
  if (absl::IsResourceExhausted(slots.status())) {
    return BF_CUDA_STATUS(LaunchFill(context.gpu(), rows, map, {}));
  }
  BF_RETURN_IF_ERROR(slots.status());
  buckets.slots = slots->get();
  for (; rows.begin < end; rows.begin = rows.end) {
    rows.end = std::min(rows.begin + piece, end);
    BF_RETURN_IF_CUDA_ERROR(LaunchCountInBuckets(context.gpu(), rows, map, buckets));
  }
  return absl::OkStatus();
}

}  // namespace binfleet::cuda
