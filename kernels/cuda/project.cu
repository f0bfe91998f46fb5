// The kernels of a projection.
#include "core/bin_map.h"
#include "kernels/cuda/accumulate.cuh"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/total.cuh"
#include "kernels/projecting.h"

namespace binfleet::cuda {
namespace {

// The cell's number within the window, or kDropped.
__device__ uint64_t PlaceOf(const ProjectionView& view, uint64_t cell) {
  uint64_t target = 0;
#pragma unroll 1
  for (int i = view.rank - 1; i >= 0; --i) {
    const AxisMapView& axis = view.axes[i];
    uint64_t rest = __umul64hi(cell, axis.inverse);  // The quotient, or one less.
    uint64_t bin = cell - rest * axis.extent;
    if (bin >= axis.extent) {
      bin -= axis.extent;
      ++rest;
    }
    cell = rest;
    if (axis.segment_count != 0) {
      bin = MapBin(axis.segments, axis.segment_count, bin);
      if (bin == kDropped) return kDropped;
    }
    target += bin * axis.stride;
  }
  if (cell - view.first_block >= view.blocks) return kDropped;
  const uint64_t base = view.bases[cell - view.first_block];
  const uint64_t place = base + target - view.first;
  return base != kDropped && place < view.count ? place : kDropped;
}

// Reads the cells from number `first` of the view's on, a warp apart.
template <Storage S, int N>
__device__ void ReadCells(const ProjectionView& view, uint64_t first, uint64_t (&cells)[N],
                          Cell<S> (&values)[N]) {
  const int shift = view.source.tile_shift;
  Word* words = nullptr;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const uint64_t entry = first + i * kWarpSize;
    values[i] = {};
    if (entry >= view.cells) continue;
    const uint64_t within = entry & ((uint64_t{1} << shift) - 1);
    if (i == 0 || within < kWarpSize) {  // Otherwise it is in the tile of the last.
      cells[i] = (view.tiles[entry >> shift] << shift) + within;
      words = view.source.Find(cells[i]);
    } else if (words != nullptr) {
      cells[i] = cells[i - 1] + kWarpSize;
      words += kWarpSize * CellWords(S);
    }
    if (words != nullptr) values[i] = Cell<S>::Read(InGlobalMemory(words));
  }
}

// A lane's total, which stays in registers for as long as no lane of the warp changes its place.
// The whole warp must make each call.
template <Storage S>
class HeldTotal {
 public:
  __device__ HeldTotal(Total<S>* totals, Total<S>* shared, uint32_t copies)
      : totals_(totals), own_(shared + (threadIdx.x & (copies - 1))), copies_(copies) {}

  __device__ void Add(uint64_t place, const Cell<S>& value) {
    if (__any_sync(kAllLanes, place != place_ && place != kDropped && place_ != kDropped)) Flush();
    if (place == kDropped) return;
    place_ = place;
    total_.AddPlain(value.words);
  }

  __device__ void Flush() {
    CombineLanes(place_, total_);
    if (place_ != kDropped && copies_ != 0) {
      AtomicAdd(own_ + static_cast<uint32_t>(place_) * copies_, total_);
    } else if (place_ != kDropped) {
      AtomicAdd(totals_ + place_, total_);
    }
    place_ = kDropped;
    total_ = {};
  }

 private:
  Total<S>* totals_;
  Total<S>* own_;
  uint32_t copies_;
  uint64_t place_ = kDropped;
  Total<S> total_;
};

template <Storage S>
__global__ void __launch_bounds__(tuning::kPrivateThreads)
    SumTiles(const __grid_constant__ ProjectionView view, Total<S>* totals,
             const __grid_constant__ PrivateCopies copies) {
  auto* shared = reinterpret_cast<Total<S>*>(ClearCopies<Word>(copies));
  constexpr int kN = CellWords(S) > 2 ? tuning::kMeanItems : tuning::kSumItems;
  HeldTotal<S> held(totals, shared, copies.copies);
  const uint64_t warps = uint64_t{gridDim.x} * blockDim.x / kWarpSize;
  // Warps are numbered across the blocks, so that a few stretches still use every multiprocessor.
  for (uint64_t start = (threadIdx.x / kWarpSize * gridDim.x + blockIdx.x) * tuning::kStretchCells;
       start < view.cells; start += warps * tuning::kStretchCells) {
#pragma unroll 1
    for (uint32_t done = 0; done < tuning::kStretchCells; done += kWarpSize * kN) {
      uint64_t cells[kN];
      Cell<S> values[kN];
      ReadCells(view, start + done + Lane(), cells, values);
#pragma unroll
      for (int i = 0; i < kN; ++i) {
        held.Add(values[i].empty() ? kDropped : PlaceOf(view, cells[i]), values[i]);
      }
    }
  }
  held.Flush();
  __syncthreads();
  for (uint32_t cell = threadIdx.x; cell < copies.cells; cell += blockDim.x) {
    Total<S> sum;
#pragma unroll 1
    for (uint32_t k = 0; k < copies.copies; ++k) {
      sum.Add(shared[cell * copies.copies + ((k + cell) & (copies.copies - 1))]);
    }
    AtomicAdd(totals + cell, sum);
  }
}

template <Storage S>
__global__ void WriteTotals(const Total<S>* totals, uint64_t count, Word* out) {
  ForEachIndex(count, [&](uint64_t i) { totals[i].Write(out, i); });
}

__global__ void MoveCells(CellMap map, const Move* moves, size_t count, Word* out) {
  const uint32_t step = CellFormat::Reduced(map.storage).compensated ? 2 : 1;
  for (size_t m = blockIdx.x; m < count; m += gridDim.x) {
    const Move move = moves[m];
    const Word* from = map.Find(move.cells.first);
    if (from == nullptr) continue;
    Word* into = out + move.place * map.cell_words * step;
    for (uint32_t i = threadIdx.x; i < move.cells.count * map.cell_words; i += blockDim.x) {
      into[i * step] = from[i];
    }
  }
}

}  // namespace

cudaError_t LaunchProject(const Gpu& gpu, const ProjectionView& view, const PrivateCopies& copies,
                          Word* totals, Word* out) {
  return VisitStorage(view.source.storage, [&](auto storage) {
    constexpr Storage kStorage = decltype(storage)::value;
    auto* typed = reinterpret_cast<Total<kStorage>*>(totals);
    const unsigned blocks = BlocksFor(view.cells, tuning::kStretchCells);
    const cudaError_t error = LaunchPrivately(SumTiles<kStorage>, blocks, gpu, view, typed, copies);
    if (error != cudaSuccess) return error;
    return LaunchOver(gpu, view.count, WriteTotals<kStorage>, typed, view.count, out);
  });
}

cudaError_t LaunchMove(const Gpu& gpu, const CellMap& map, const Move* moves, size_t count,
                       Word* out) {
  MoveCells<<<BlocksFor(count, 1), tuning::kThreads, 0, gpu.stream>>>(map, moves, count, out);
  return cudaGetLastError();
}

}  // namespace binfleet::cuda
