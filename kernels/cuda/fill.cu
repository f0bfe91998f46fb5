// The kernels that read rows.
#include "kernels/cuda/accumulate.cuh"
#include "kernels/cuda/add_or_list.cuh"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/locate.cuh"

#include <concepts>

namespace binfleet::cuda {

static_assert(sizeof(RowsView) + sizeof(CellMap) + sizeof(PartitionKeys) <= 4096,
              "the most that every GPU takes as the arguments of a kernel");

// Weights are loaded first, so that they arrive while the rows are binned.
template <std::derived_from<RowsView> Rows, Storage S, int N>
__device__ void Produce(const Rows& rows, const CellMap& map, Items items, uint64_t (&targets)[N],
                        Cell<S> (&values)[N]) {
  WeightOf<S> weights[N];
  Load<NarrowWeightOf<S>>(rows.weight, items, weights);
  Locate(rows, items, targets);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if constexpr (IsMean(S)) {
      values[i] = {};
      if (targets[i] == kDropped) continue;
      const uint32_t row = static_cast<uint32_t>(items.entry(i)) / rows.width;
      AddSample(S, values[i].words, weights[i], ValueAt<double>(rows.sample, row));
    } else {
      values[i] = Cell<S>::OfWeight(weights[i], map.weight_scale);
    }
  }
}

namespace {

// Calls visit(position, cell) for each of the thread's entries.
template <typename Rows, typename Visitor>
__device__ void ForEachCell(const Rows& rows, const Visitor& visit) {
  ForEachItems<tuning::kCountItems>(rows.begin, rows.end, [&](Items items) {
    uint64_t cells[tuning::kCountItems];
    Locate(rows, items, cells);
#pragma unroll
    for (int i = 0; i < tuning::kCountItems; ++i) {
      if (items.has(i)) visit(items.entry(i) - rows.begin, cells[i]);
    }
  });
}

__global__ void __launch_bounds__(tuning::kThreads, 4)
    BinRows(const __grid_constant__ IrregularRows rows, uint64_t* cells) {
  ForEachCell(rows, [&](uint64_t position, uint64_t cell) { cells[position] = cell; });
}

__global__ void __launch_bounds__(tuning::kThreads, 4)
    MakeKeys(const __grid_constant__ RowsView rows, const __grid_constant__ CellMap map,
             const __grid_constant__ PartitionKeys out) {
  ForEachCell(rows, [&](uint64_t position, uint64_t cell) {
    const Word* words = map.Expect(cell);
    uint64_t key = out.origin == nullptr ? cell - out.first : (words - out.origin) >> out.unit_bits;
    if (words == nullptr) key = out.none;
    if (out.key_bytes == sizeof(uint32_t)) {
      static_cast<uint32_t*>(out.keys)[position] = key;
    } else {
      static_cast<uint64_t*>(out.keys)[position] = key;
    }
    if (out.weights != nullptr) {
      out.weights[position] = ValueAt<double>(rows.weight, rows.begin + position);
    }
  });
}

template <typename Key>
__global__ void __launch_bounds__(tuning::kThreads, 4)
    KeyRows(const __grid_constant__ IrregularRows rows, uint32_t bins, uint32_t no_key, Key* out) {
  ForEachCell(rows, [&](uint64_t row, uint64_t bin) {
    const uint64_t group = rows.group.present() ? ValueAt<uint64_t>(rows.group, row) : 0;
    const uint64_t key = bin == kDropped ? no_key : group * bins + bin;
    out[row] = sizeof(Key) == 1 ? key : key << 32 | row;
  });
}

unsigned BlocksToLocate(const RowsView& rows) {
  return BlocksFor(rows.end - rows.begin, tuning::kThreads * tuning::kCountItems);
}

}  // namespace

cudaError_t LaunchFill(const Gpu& gpu, const RowsView& rows, const CellMap& map,
                       const PrivateCopies& copies) {
  if (copies.counts) return LaunchCount(gpu, rows, map, copies);
  if (IsIrregular(rows)) return Accumulate(gpu, IrregularRows{rows}, map, copies);
  return Accumulate(gpu, rows, map, copies);
}

// Blocks start in order. Each claims shared memory that it has no use for, so that few run at once.
cudaError_t LaunchFillInOrder(const Gpu& gpu, const RowsView& rows, const CellMap& map) {
  return AccumulateGlobally(gpu, rows, map, tuning::kOrderedThreads,
                            gpu.shared_bytes / (tuning::kOrderedBlocks + 1));
}

cudaError_t LaunchFillOrList(const Gpu& gpu, const RowsView& rows, const CellMap& map,
                             const Unplaced& rest) {
  return AddOrList(gpu, rows, map, rest);
}

cudaError_t LaunchBin(const Gpu& gpu, const RowsView& rows, uint64_t* cells) {
  BinRows<<<BlocksToLocate(rows), tuning::kThreads, 0, gpu.stream>>>({rows}, cells);
  return cudaGetLastError();
}

cudaError_t LaunchKeyRows(const Gpu& gpu, const RowsView& rows, uint32_t bins, uint32_t no_key,
                          uint64_t* out) {
  KeyRows<<<BlocksToLocate(rows), tuning::kThreads, 0, gpu.stream>>>({rows}, bins, no_key, out);
  return cudaGetLastError();
}

cudaError_t LaunchKeyRows(const Gpu& gpu, const RowsView& rows, uint32_t bins, uint32_t no_key,
                          uint8_t* out) {
  KeyRows<<<BlocksToLocate(rows), tuning::kThreads, 0, gpu.stream>>>({rows}, bins, no_key, out);
  return cudaGetLastError();
}

cudaError_t LaunchMakeKeys(const Gpu& gpu, const RowsView& rows, const CellMap& map,
                           const PartitionKeys& out) {
  MakeKeys<<<BlocksToLocate(rows), tuning::kThreads, 0, gpu.stream>>>(rows, map, out);
  return cudaGetLastError();
}

}  // namespace binfleet::cuda
