// Events and Entries as kernels see them: in chunks, with everything on the device.
#ifndef BINFLEET_KERNELS_CUDA_ROWS_H_
#define BINFLEET_KERNELS_CUDA_ROWS_H_

#include <cstddef>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/batch.h"
#include "core/layout.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/views.h"

namespace binfleet::cuda {

// A layout's binners, with their tables on the device.
class DeviceAxes {
 public:
  static absl::StatusOr<DeviceAxes> Upload(Context& context, const Layout& layout);

  // A view of the coordinates that are present, each still where it was.
  RowsView View(std::span<const Column> coordinates, uint64_t base = 0) const;

 private:
  uint64_t block_cells_ = 0;
  std::vector<CoordinateView> axes_;  // Without columns.
  std::vector<BinMethod> methods_;
  DeviceArray<Word> tables_;
};

// What has to be uploaded for each row.
size_t HostBytesPerRow(const RowsView& rows);

// Queues work on a chunk, which starts at the given row.
using UseChunk = absl::FunctionRef<absl::Status(const RowsView& chunk, size_t first_row)>;

// Cuts `count` rows, whose columns may be on the host, into chunks of at most `max_rows`.
absl::Status ForEachChunk(Context& context, const RowsView& rows, size_t count, size_t max_rows,
                          UseChunk use);

// Room for the offsets of a chunk of up to tuning::kMaxBinnedRows, out of `rows` above zero.
absl::StatusOr<DeviceArray<uint64_t>> AllocateOffsets(Context& context, size_t rows);

// Writes the offset of each of a chunk's rows within its block, or kDropped.
absl::Status BinChunk(const Gpu& gpu, const RowsView& chunk, uint64_t* offsets);

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_ROWS_H_
