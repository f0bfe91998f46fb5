// The kernel that sums tiles or a list into a window of a projection.
#ifndef BINFLEET_KERNELS_CUDA_PROJECT_CUH_
#define BINFLEET_KERNELS_CUDA_PROJECT_CUH_

#include <type_traits>

#include "core/bin_map.h"
#include "kernels/cuda/accumulate.cuh"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/total.cuh"

namespace binfleet::cuda {

// The cell's number within the window, or kDropped. Its factors are multiplied into `factor`.
__device__ inline uint64_t PlaceOf(const ProjectionView& view, uint64_t cell, double& factor) {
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
      const Segment* segment = FindSegment(axis.segments, axis.segment_count, bin);
      factor *= segment->factor;
      bin = MapBin(segment, 1, bin);
      if (bin == kDropped) return kDropped;
    }
    target += bin * axis.stride;
  }
  if (cell - view.first_block >= view.blocks) return kDropped;
  const uint64_t base = view.bases[cell - view.first_block];
  if (view.block_factors != nullptr) factor *= view.block_factors[cell - view.first_block];
  const uint64_t place = base + target - view.first;
  return base != kDropped && place < view.count ? place : kDropped;
}

// Reads the cells from number `first` of the view's on, a warp apart.
template <Storage S, int N>
__device__ void ReadCells(const ProjectionView& view, uint64_t first, uint64_t (&cells)[N],
                          Cell<S> (&values)[N]) {
  if (view.tiles == nullptr) {
    for (int i = 0; i < N; ++i) {
      const uint64_t entry = first + i * kWarpSize;
      values[i] = {};
      if (entry >= view.cells) continue;
      cells[i] = view.list.numbers[entry];
      values[i] = Cell<S>::Read(InGlobalMemory(view.list.cell(entry)));
    }
    return;
  }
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
template <typename Sum>
class HeldTotal {
 public:
  __device__ HeldTotal(Sum* totals, Sum* shared, uint32_t copies)
      : totals_(totals), own_(shared + (threadIdx.x & (copies - 1))), copies_(copies) {}

  // Returns whether total() is now that of the place, which it is unless that is kDropped.
  __device__ bool MoveTo(uint64_t place) {
    if (__any_sync(kAllLanes, place != place_ && place != kDropped && place_ != kDropped)) Flush();
    if (place == kDropped) return false;
    place_ = place;
    return true;
  }

  __device__ Sum& total() { return total_; }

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
  Sum* totals_;
  Sum* own_;
  uint32_t copies_;
  uint64_t place_ = kDropped;
  Sum total_;
};

// Sum is a Total or a ScaledTotal of S.
template <Storage S, typename Sum>
__global__ void __launch_bounds__(tuning::kPrivateThreads)
    SumTiles(const __grid_constant__ ProjectionView view, Sum* totals,
             const __grid_constant__ PrivateCopies copies) {
  auto* shared = reinterpret_cast<Sum*>(ClearCopies<Word>(copies));
  constexpr int kN = CellWords(S) > 2 ? tuning::kMeanItems : tuning::kSumItems;
  HeldTotal<Sum> held(totals, shared, copies.copies);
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
        double factor = 1;
        const uint64_t place = values[i].empty() ? kDropped : PlaceOf(view, cells[i], factor);
        if constexpr (std::is_same_v<Sum, Total<S>>) {
          if (held.MoveTo(place)) held.total().AddPlain(values[i].words);
        } else {
          if (held.MoveTo(place))
            held.total().AddPlain(values[i].words, Times(view.factors, factor));
        }
      }
    }
  }
  held.Flush();
  __syncthreads();
  for (uint32_t cell = threadIdx.x; cell < copies.cells; cell += blockDim.x) {
    Sum sum;
#pragma unroll 1
    for (uint32_t k = 0; k < copies.copies; ++k) {
      sum.Add(shared[cell * copies.copies + ((k + cell) & (copies.copies - 1))]);
    }
    AtomicAdd(totals + cell, sum);
  }
}

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_PROJECT_CUH_
