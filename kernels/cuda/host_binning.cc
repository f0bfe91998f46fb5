#include "kernels/cuda/host_binning.h"

#include <algorithm>
#include <memory>
#include <vector>

#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"

namespace binfleet::cuda {

bool IsOnHost(const Events& events) {
  return !events.weight.on_device && !events.sample.on_device && !events.group.on_device &&
         std::ranges::none_of(events.coordinates, &Column::on_device);
}

absl::Status BinOnHost(const Layout& layout, const Events& events,
                       absl::FunctionRef<absl::Status(const Entries&)> scatter) {
  constexpr size_t kPieceEntries = 1 << 20;
  const std::unique_ptr<Backend> binner = cpu::OpenBackend({.threads = 1});
  const size_t step = std::max<size_t>(kPieceEntries / events.width, 1);
  std::vector<uint64_t> cells;
  std::vector<double> samples;
  for (size_t first = 0; first < events.rows; first += step) {
    const Events piece = events.Slice(first, std::min(step, events.rows - first));
    cells.resize(piece.rows);
    BF_RETURN_IF_ERROR(binner->Bin(layout, piece, cells));
    piece.ToCells(cells);
    Entries entries = {cells, piece.weight, piece.sample};
    if (piece.sample.is_array() && piece.width > 1) {
      samples.resize(cells.size());
      for (size_t i = 0; i < samples.size(); ++i) {
        samples[i] = piece.sample.At<double>(i / piece.width);
      }
      entries.sample = samples;
    }
    BF_RETURN_IF_ERROR(scatter(entries));
  }
  return absl::OkStatus();
}

}  // namespace binfleet::cuda
