// The kernels that copy, search and merge lists of cells.
#include <cub/device/device_scan.cuh>

#include "kernels/cuda/add_or_list.cuh"
#include "kernels/cuda/launch.h"

namespace binfleet::cuda {

template <Storage S, int N>
__device__ void Produce(const ListView& list, const CellMap& /*map*/, Items items,
                        uint64_t (&targets)[N], Cell<S> (&values)[N]) {
  for (int i = 0; i < N; ++i) {
    targets[i] = items.has(i) ? list.numbers[items.entry(i)] : kDropped;
    values[i] = items.has(i) ? Cell<S>::Read(list.cell(items.entry(i))) : Cell<S>{};
  }
}

namespace {

// How many of the list's numbers are lower. A warp's numbers are close, so its loads coalesce.
__device__ uint32_t CountBelow(const ListView& list, uint64_t number) {
  uint32_t below = 0;
  for (auto left = static_cast<uint32_t>(list.end + 1); left > 1; left -= left / 2) {
    if (__ldg(list.numbers + below + left / 2 - 1) < number) below += left / 2;
  }
  return below;
}

__global__ void CopyWords(const WordCopy* copies, size_t count) {
  for (size_t i = blockIdx.y; i < count; i += gridDim.y) {
    const WordCopy copy = copies[i];
    ForEachItems<tuning::kSumItems>(0, copy.count, [&](Items items) {
      Word words[tuning::kSumItems];
      LoadAs<Word>(copy.from, items, words);
      for (int k = 0; k < tuning::kSumItems; ++k) {
        if (items.has(k)) copy.to[items.entry(k)] = words[k];
      }
    });
  }
}

__global__ void Iota(uint64_t* out, uint64_t count) {
  ForEachIndex(count, [&](uint64_t i) { out[i] = i; });
}

// A thread for each word, so that a cell's words travel in one request.
__global__ void Permute(ListView from, const uint64_t* places, ListView to) {
  ForEachIndex(from.end * from.cell_words, [&](uint64_t word) {
    const uint32_t i = static_cast<uint32_t>(word) / from.cell_words;
    to.words[word] = from.cell(places[i])[word - i * from.cell_words];
  });
}

__global__ void Search(ListView sorted, uint64_t* numbers, uint64_t count) {
  ForEachIndex(count, [&](uint64_t i) { numbers[i] = CountBelow(sorted, numbers[i]); });
}

// Any tile with `min_cells` has one at a multiple of that.
__global__ void FindTiles(ListView merged, int shift, uint64_t min_cells, uint64_t* tiles) {
  ForEachIndex((merged.end - 1) / min_cells + 1, [&](uint64_t i) {
    const uint64_t tile = merged.numbers[i * min_cells] >> shift;
    const uint32_t cells =
        CountBelow(merged, (tile + 1) << shift) - CountBelow(merged, tile << shift);
    tiles[i] = cells >= min_cells ? tile : kDropped;
  });
}

__global__ void RankEntries(MergeView view) {
  ForEachIndex(view.sorted.end, [&](uint64_t i) {
    const uint64_t number = view.sorted.numbers[i];
    const uint32_t rank = CountBelow(view.unique, number + 1);
    const bool known = (rank > 0 && view.unique.numbers[rank - 1] == number) ||
                       (i > 0 && view.sorted.numbers[i - 1] == number);
    view.ranks[i] = rank;
    view.added[i] = known ? 0 : 1;
  });
}

__device__ bool IsNew(const MergeView& view, uint64_t entry) {
  return view.added[entry] != (entry == 0 ? 0 : view.added[entry - 1]);
}

__device__ uint32_t PlaceOfEntry(const MergeView& view, uint64_t entry) {
  return view.ranks[entry] + view.added[entry] - 1;
}

// Writes the old cells, and the first entry of each new one.
__global__ void PlaceCells(MergeView view) {
  ForEachIndex(view.unique.end + view.sorted.end, [&](uint64_t index) {
    const bool old = index < view.unique.end;
    const ListView from = old ? view.unique : view.sorted;
    const uint64_t i = old ? index : index - view.unique.end;
    if (!old && !IsNew(view, i)) return;
    const uint64_t number = from.numbers[i];
    const uint32_t below = old ? CountBelow(view.sorted, number) : 0;
    const uint64_t place =
        old ? i + (below == 0 ? 0 : view.added[below - 1]) : PlaceOfEntry(view, i);
    view.out.numbers[place] = number;
    for (uint32_t k = 0; k < from.cell_words; ++k) view.out.cell(place)[k] = from.cell(i)[k];
  });
}

template <Storage S>
__global__ void AddOtherEntries(MergeView view) {
  ForEachItems<1>(0, view.sorted.end, [&](Items items) {
    const bool adds = items.has(0) && !IsNew(view, items.first);
    if (!__any_sync(kAllLanes, adds)) return;
    uint64_t place = adds ? PlaceOfEntry(view, items.first) : kDropped;
    Cell<S> cell = adds ? Cell<S>::Read(view.sorted.cell(items.first)) : Cell<S>{};
    CombineLanes(place, cell);
    WarpAtomicAdd(place == kDropped ? nullptr : view.out.cell(place), cell);
  });
}

}  // namespace

cudaError_t LaunchAddOrList(const Gpu& gpu, const ListView& list, const CellMap& map,
                            const Unplaced& rest) {
  return AddOrList(gpu, list, map, rest);
}

cudaError_t LaunchCopyWords(const Gpu& gpu, const WordCopy* copies, size_t count,
                            uint64_t longest) {
  // The grid is bounded, since one copy may be far longer than the many others.
  const unsigned rows = std::min<size_t>(count, UINT16_MAX);
  const unsigned columns =
      std::min(BlocksFor(longest, tuning::kThreads * tuning::kSumItems),
               std::max<unsigned>(gpu.multiprocessors * tuning::kResidentBlocks * 4 / rows, 32));
  CopyWords<<<dim3(columns, rows), tuning::kThreads, 0, gpu.stream>>>(copies, count);
  return cudaGetLastError();
}

cudaError_t LaunchIota(const Gpu& gpu, uint64_t* out, uint64_t count) {
  return LaunchOver(gpu, count, Iota, out, count);
}

cudaError_t LaunchPermute(const Gpu& gpu, const ListView& from, const uint64_t* places,
                          const ListView& to) {
  return LaunchOver(gpu, from.end * from.cell_words, Permute, from, places, to);
}

cudaError_t LaunchSearch(const Gpu& gpu, const ListView& sorted, uint64_t* numbers,
                         uint64_t count) {
  return LaunchOver(gpu, count, Search, sorted, numbers, count);
}

cudaError_t LaunchFindTiles(const Gpu& gpu, const ListView& merged, int tile_shift,
                            uint64_t min_cells, uint64_t* tiles) {
  return LaunchOver(gpu, (merged.end - 1) / min_cells + 1, FindTiles, merged, tile_shift, min_cells,
                    tiles);
}

cudaError_t LaunchRankEntries(const Gpu& gpu, const MergeView& view, void* work,
                              size_t& work_bytes) {
  if (work != nullptr) {
    const cudaError_t error = LaunchOver(gpu, view.sorted.end, RankEntries, view);
    if (error != cudaSuccess) return error;
  }
  return cub::DeviceScan::InclusiveSum(work, work_bytes, view.added, view.added,
                                       static_cast<uint32_t>(view.sorted.end), gpu.stream);
}

cudaError_t LaunchMerge(const Gpu& gpu, const MergeView& view) {
  const uint64_t count = view.unique.end + view.sorted.end;
  const cudaError_t error = LaunchOver(gpu, count, PlaceCells, view);
  if (error != cudaSuccess || view.out.end == count) return error;
  return VisitStorage(view.storage, [&](auto storage) {
    return LaunchOver(gpu, view.sorted.end, AddOtherEntries<decltype(storage)::value>, view);
  });
}

}  // namespace binfleet::cuda
