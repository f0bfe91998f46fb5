#include "kernels/cuda/strategy.h"

#include <algorithm>
#include <bit>

#include "kernels/cuda/tuning.h"

namespace binfleet::cuda {
namespace {

uint32_t CopiesOf(const Gpu& gpu, size_t bytes) {
  const size_t fit = std::min(gpu.shared_bytes, tuning::kMaxCopiesBytes) / bytes;
  return std::bit_floor(std::clamp<size_t>(fit, 1, tuning::kMaxCopies));
}

}  // namespace

PrivateCopies PlanCopies(const Gpu& gpu, const Workload& work) {
  const bool counts = work.counts && !IsMean(work.storage);
  if (IsFixed(work.storage) && !counts && !work.totals) return {};  // They have slabs.
  const size_t words = work.totals ? TotalWords(work.storage) : CellWords(work.storage);
  const size_t cell_bytes = counts ? sizeof(uint32_t) : words * sizeof(Word);
  const uint64_t cells = work.cells.count;
  if (cells == 0 || cells > gpu.shared_bytes / cell_bytes ||
      work.entries < cells * tuning::kMinEntriesPerPrivateCell) {
    return {};
  }
  const uint32_t copies = CopiesOf(gpu, cells * cell_bytes);
  return {.first = work.cells.first,
          .cells = static_cast<uint32_t>(cells),
          .copies = copies,
          .counts = counts,
          .paired = copies <= tuning::kMaxPairedCopies,
          .bytes = copies * cells * cell_bytes};
}

Buckets PlanBuckets(const Gpu& gpu, const Workload& work) {
  if (!work.counts || IsMean(work.storage) || work.entries < tuning::kMinBucketEntries ||
      work.cells.count > work.entries / tuning::kMinEntriesPerBucketCell) {
    return {};
  }
  const size_t room = std::min<size_t>(gpu.shared_bytes / sizeof(uint32_t), Buckets::kEmpty);
  for (int bits = tuning::kMinBucketBits; bits <= tuning::kMaxBucketBits; ++bits) {
    const Buckets buckets = {work.cells.first, static_cast<uint32_t>(work.cells.count), bits};
    if (buckets.places() <= room) return buckets;
  }
  return {};
}

Slabs PlanSlabs(const Gpu& gpu, const Workload& work) {
  const uint64_t cells = work.cells.count;
  if (!IsFixed(work.storage) || cells == 0) return {};
  const size_t cell_bytes = CellWords(work.storage) * sizeof(Word);
  const uint64_t room = gpu.shared_bytes / cell_bytes;
  const bool sorts = cells > room * tuning::kMaxSlabs;
  const bool pays = sorts ? work.entries >= tuning::kMinSortedEntries &&
                                work.entries / tuning::kMinEntriesPerSortedCell >= cells
                          : work.entries / tuning::kMinEntriesPerPrivateCell >= cells;
  const int range_bits =
      sorts ? static_cast<int>(std::bit_width(cells)) - tuning::kPartitionPassBits : 0;
  const uint64_t range = sorts ? uint64_t{1} << range_bits : cells;
  const uint64_t count = (range - 1) / room + 1;
  if (!pays || count > tuning::kMaxSlabs) return {};
  const uint64_t width = (range - 1) / count + 1;
  const uint32_t copies = CopiesOf(gpu, width * cell_bytes);
  return {.first = work.cells.first,
          .cells = static_cast<uint32_t>(cells),
          .range_bits = range_bits,
          .count = static_cast<uint32_t>(count),
          .width = static_cast<uint32_t>(width),
          .copies = copies,
          .bytes = copies * width * cell_bytes};
}

bool PartitionPays(const Gpu& gpu, const Workload& work, uint64_t resident_bytes) {
  // The sort carries one value with each key, and a mean needs two.
  if (IsMean(work.storage) || work.entries < tuning::kMinPartitionEntries) return false;
  const size_t cell_bytes = CellWords(work.storage) * sizeof(Word);
  const uint64_t cells = std::min(work.cells.count, resident_bytes / cell_bytes);
  return cells * cell_bytes > tuning::kMinPartitionCaches * gpu.cache_bytes;
}

int PartitionPasses(const Gpu& gpu, uint64_t bytes) {
  const auto range_bytes = static_cast<double>(bytes >> tuning::kPartitionPassBits);
  return range_bytes > tuning::kMaxRangeCacheShare * static_cast<double>(gpu.cache_bytes) ? 2 : 1;
}

bool SummingRowsPays(uint64_t rows, uint32_t width, uint64_t groups, uint64_t bins) {
  return width >= tuning::kMinSummedWidth && rows * width >= tuning::kMinSummedWeights &&
         bins <= rows / tuning::kMinRowsPerSummedBin / groups;
}

uint32_t PlanTeams(const Gpu& gpu, Storage storage, const Column& weight, uint32_t width,
                   uint32_t keys) {
  const bool sums_floats = storage == Storage::kDouble || storage == Storage::kWeight;
  if (!sums_floats || !weight.is_array() || !weight.is_float() || keys > UINT8_MAX) return 0;
  const uint64_t copy_bytes = (uint64_t{keys} + 1) * width * CellWords(storage) * sizeof(Word);
  const uint32_t teams =
      std::min<uint64_t>(tuning::kTeamThreads / width, gpu.shared_bytes / copy_bytes);
  return teams * width >= tuning::kTeamThreads / 2 ? teams : 0;
}

}  // namespace binfleet::cuda
