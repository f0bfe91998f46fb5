#include "kernels/cuda/spread.h"

#include <bit>
#include <span>

#include "kernels/cuda/launch.h"
#include "kernels/cuda/sort.h"
#include "kernels/cuda/strategy.h"
#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {
namespace {

// These two return false if they lack working memory. `keyed` has one entry for each row.

absl::StatusOr<bool> AddInTeams(Context& context, const CellMap& map, const SpreadView& view,
                                const RowsView& keyed, uint32_t teams) {
  const Gpu& gpu = context.gpu();
  const auto keys = context.fill_pool().Allocate<uint8_t>(view.rows);
  if (absl::IsResourceExhausted(keys.status())) return false;
  BF_RETURN_IF_ERROR(keys.status());
  BF_RETURN_IF_CUDA_ERROR(
      LaunchKeyRows(gpu, keyed, view.offsets.block_cells, view.no_key, keys->get()));
  BF_RETURN_IF_CUDA_ERROR(LaunchAddInTeams(gpu, view, keys->get(), map, teams));
  return true;
}

absl::StatusOr<bool> AddSorted(Context& context, const CellMap& map, const SpreadView& view,
                               const RowsView& keyed) {
  const Gpu& gpu = context.gpu();
  SortJob job = {.count = view.rows,
                 .key_bytes = sizeof(uint64_t),
                 .begin_bit = 32,
                 .end_bit = 32 + static_cast<int>(std::bit_width(view.no_key))};
  size_t work_bytes = 0;
  BF_RETURN_IF_CUDA_ERROR(Sort(job, nullptr, work_bytes, gpu.stream));
  const auto memory =
      context.fill_pool().Allocate<Word>(2 * size_t{view.rows} + work_bytes / sizeof(Word) + 1);
  if (absl::IsResourceExhausted(memory.status())) return false;
  BF_RETURN_IF_ERROR(memory.status());
  Word* keys = memory->get();
  Word* sorted = keys + view.rows;
  job.keys = keys;
  job.sorted_keys = sorted;
  BF_RETURN_IF_CUDA_ERROR(LaunchKeyRows(gpu, keyed, view.offsets.block_cells, view.no_key, keys));
  BF_RETURN_IF_CUDA_ERROR(Sort(job, sorted + view.rows, work_bytes, gpu.stream));
  BF_RETURN_IF_CUDA_ERROR(LaunchAddSorted(gpu, view, sorted, map));
  return true;
}

}  // namespace

absl::StatusOr<bool> AddSummedRows(Context& context, const CellMap& map, const RowsView& rows,
                                   uint64_t groups) {
  SpreadView view = {.rows = static_cast<uint32_t>(rows.end / rows.width),
                     .width = rows.width,
                     .bases = rows.bases,
                     .weight = rows.weight,
                     .sample = rows.sample};
  // Keys leave out the axes that the weights lie along, so they are few.
  RowsView keyed = OneEntryPerRow(rows);
  const std::span coordinates(keyed.coordinates, keyed.rank);
  for (const CoordinateView& one : coordinates) {
    view.offsets.AddAxis(one.binner.extent(), one.binner.stride);
  }
  uint64_t stride = view.offsets.block_cells;
  for (CoordinateView& one : coordinates) one.binner.stride = stride /= one.binner.extent();
  if (!SummingRowsPays(view.rows, view.width, groups, view.offsets.block_cells)) return false;
  view.no_key = groups * view.offsets.block_cells;

  const uint32_t teams =
      PlanTeams(context.gpu(), map.storage, view.weight, view.width, view.no_key);
  return teams == 0 ? AddSorted(context, map, view, keyed)
                    : AddInTeams(context, map, view, keyed, teams);
}

}  // namespace binfleet::cuda
