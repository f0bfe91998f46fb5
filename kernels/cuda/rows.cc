#include "kernels/cuda/rows.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {
namespace {

double ScaleOf(const Binner& binner) {
  if (binner.rule != Binner::Rule::kRegular) return 0;
  const double scale = static_cast<double>(binner.bins) / binner.delta;
  return std::isnormal(scale) ? scale : 0;
}

// Calls visit(column, values in each row).
template <typename View, typename Visitor>
void ForEachColumn(View& rows, const Visitor& visit) {
  for (auto* column : {&rows.offsets, &rows.group, &rows.sample}) visit(*column, 1);
  visit(rows.weight, rows.width);
  for (uint32_t axis = 0; axis < rows.rank; ++axis) visit(rows.coordinates[axis].column, 1);
}

bool NeedsCopy(const Column& column) { return column.is_array() && !column.on_device; }

}  // namespace

absl::StatusOr<DeviceAxes> DeviceAxes::Upload(Context& context, const Layout& layout) {
  DeviceAxes axes;
  axes.block_cells_ = layout.cells_per_block();
  for (Binner binner : layout.binners()) {
    const size_t edge_count = binner.edges == nullptr ? 0 : binner.bins + 1;
    const size_t step_count = binner.step_count;
    BF_ASSIGN_OR_RETURN(auto edges,
                        context.Upload<double>(context.fill_pool(), {binner.edges, edge_count}));
    BF_ASSIGN_OR_RETURN(auto steps,
                        context.Upload<Step>(context.fill_pool(), {binner.steps, step_count}));
    binner.edges = axes.edges_.emplace_back(std::move(edges)).get();
    binner.steps = axes.steps_.emplace_back(std::move(steps)).get();
    axes.binners_.push_back(binner);
  }
  return axes;
}

RowsView DeviceAxes::View(std::span<const Column> coordinates, uint64_t base) const {
  // The fast path marks a dropped row by the top bit of its cell.
  RowsView rows = {.regular = base + block_cells_ <= uint64_t{1} << 63, .base = base};
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    if (!coordinates[axis].present()) continue;
    const double scale = ScaleOf(binners_[axis]);
    rows.coordinates[rows.rank++] = {binners_[axis], coordinates[axis], scale};
    rows.regular = rows.regular && scale != 0;
  }
  return rows;
}

size_t HostBytesPerRow(const RowsView& rows) {
  size_t bytes = 0;
  ForEachColumn(rows, [&](const Column& column, size_t width) {
    if (NeedsCopy(column)) bytes += width * SizeOf(column.type);
  });
  return bytes;
}

absl::Status ForEachChunk(Context& context, const RowsView& rows, size_t count, size_t max_rows,
                          UseChunk use) {
  max_rows = std::min({max_rows, Uploader::RowsPerChunk(HostBytesPerRow(rows)),
                       RowsView::kMaxEntries / rows.width});
  for (size_t first = 0; first < count; first += max_rows) {
    const size_t size = std::min(max_rows, count - first);
    RowsView chunk = rows;
    chunk.end = size * rows.width;
    absl::InlinedVector<Uploader::Array, 8> arrays;
    ForEachColumn(chunk, [&](Column& column, size_t width) {
      column = column.Slice(first * width, size * width);
      if (NeedsCopy(column)) arrays.push_back({&column.data, column.bytes()});
    });
    BF_RETURN_IF_ERROR(context.uploader().Send(arrays, [&] { return use(chunk, first); }));
  }
  return absl::OkStatus();
}

absl::StatusOr<DeviceArray<uint64_t>> AllocateOffsets(Context& context, size_t rows) {
  return context.fill_pool().Allocate<uint64_t>(std::min(rows, tuning::kMaxBinnedRows));
}

absl::Status BinChunk(const Gpu& gpu, RowsView chunk, uint64_t* offsets) {
  chunk.end /= chunk.width;
  chunk.width = 1;
  chunk.bases = nullptr;
  chunk.base = 0;
  return BF_CUDA_STATUS(LaunchBin(gpu, chunk, offsets));
}

}  // namespace binfleet::cuda
