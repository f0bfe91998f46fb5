// The kernels that only fixed cells need: slabs, and an all-reduce's steps.
#include <algorithm>

#include "kernels/cuda/accumulate.cuh"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/locate.cuh"

namespace binfleet::cuda {
namespace {

// ToFixed(x) as mantissa * 2^shift, which covers three limbs of 32 bits at most.
template <int kWords>
struct FixedTerm {
  // From here up, no bit of x is below the unit.
  static constexpr double kLeastExact = kWords == 2 ? 0x1p-40 : 0x1p-104;

  __device__ static FixedTerm Exact(double x) {
    constexpr int64_t kLeadingBit = int64_t{1} << 52;
    const auto bits = BitCast<int64_t>(x);
    const int64_t size = (bits & (kLeadingBit - 1)) | kLeadingBit;
    const uint32_t shift = (bits >> 52 & 0x7ff) - 1075 + kFractionBits<kWords>;
    // The bound keeps to the number's limbs, even if a weight has changed since it was checked.
    return {bits < 0 ? -size : size, min(shift, 64U * (kWords - 1) - 1)};
  }

  __device__ static FixedTerm Rounded(double x) { return {llround(x * (0x1p52 / kLeastExact)), 0}; }

  int64_t mantissa;
  uint32_t shift;
};

// A Wide number in shared memory, as limbs of 32 bits, which an atomic there adds in one step.
template <int kWords>
struct Limbs {
  static constexpr int kCount = 2 * kWords;

  // Returns the carry out of the term's limbs. It is seldom other than 0, whatever the sign.
  __device__ int32_t Add(FixedTerm<kWords> term) const {
    const auto low = static_cast<uint32_t>(term.mantissa);
    const auto high = static_cast<int32_t>(term.mantissa >> 32);
    uint32_t* limb = lowest + term.shift / 32 * stride;
    uint64_t addend = low << term.shift % 32;
    addend = ((atomicAdd(limb, addend) + addend) >> 32) + __funnelshift_l(low, high, term.shift);
    const uint32_t carry = (atomicAdd(limb + stride, addend) + addend) >> 32;
    return AddSigned(limb + 2 * stride, __funnelshift_l(high, high >> 31, term.shift) + carry);
  }

  __device__ void PassOn(int32_t carry, FixedTerm<kWords> term) const {
#pragma unroll 1
    for (uint32_t i = term.shift / 32 + 3; i < kCount && carry != 0; ++i) {
      carry = AddSigned(lowest + i * stride, carry);
    }
  }

  __device__ void Add(const Wide<kWords>& number) const {
    uint64_t addend = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      addend += static_cast<uint32_t>(number.words[i / 2] >> (i % 2 * 32));
      addend = (atomicAdd(lowest + i * stride, addend) + addend) >> 32;
    }
  }

  // Leaves zero.
  __device__ Wide<kWords> Take() const {
    Wide<kWords> number = {};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      number.words[i / 2] |= uint64_t{lowest[i * stride]} << (i % 2 * 32);
      lowest[i * stride] = 0;
    }
    return number;
  }

  __device__ static int32_t AddSigned(uint32_t* limb, int32_t addend) {
    return (int64_t{atomicAdd(limb, addend)} + addend) >> 32;
  }

  uint32_t* lowest;
  uint32_t stride;
};

// A block's slab. Each limb has an array of its own, in which the copies are interleaved.
template <bool kSquares>
class Slab {
 public:
  __device__ explicit Slab(const Slabs& slabs)
      : limbs_(ClearShared<uint32_t>(slabs.bytes / sizeof(uint32_t))),
        width_(slabs.width),
        copies_(slabs.copies),
        stride_(slabs.width * slabs.copies) {}

  __device__ void Add(uint32_t place, double scaled) const {
    const double squared = fabs(scaled * scaled);
    auto weight = FixedTerm<2>::Exact(scaled);
    auto square = FixedTerm<3>::Exact(squared);
    if (fabs(scaled) < weight.kLeastExact) {
      weight = FixedTerm<2>::Rounded(scaled);
      if (squared < square.kLeastExact) square = FixedTerm<3>::Rounded(squared);
    }
    const uint32_t slot = Slot(place, threadIdx.x);
    const int32_t weight_carry = Sum(slot).Add(weight);
    const int32_t square_carry = kSquares ? Squares(slot).Add(square) : 0;
    if ((weight_carry | square_carry) == 0) return;
    Sum(slot).PassOn(weight_carry, weight);
    Squares(slot).PassOn(square_carry, square);
  }

  // If half of the lanes would queue for few copies of one cell, sums its items in registers and
  // drops them. The whole warp must call it.
  template <int N>
  __device__ void AddHotCell(uint32_t (&places)[N], const double (&scaled)[N]) const {
    const uint32_t hot = __shfl_sync(kAllLanes, places[0], 0);
    const int lanes = __popc(__ballot_sync(kAllLanes, places[0] == hot));
    if (lanes < kWarpSize / 2 || copies_ >= kWarpSize / 4 || hot >= width_) return;
    FixedSums sums = {};
    const auto add = [&](const FixedSums& other) {
      sums.sum.Add(other.sum);
      sums.squares.Add(other.squares);
    };
#pragma unroll
    for (int i = 0; i < N; ++i) {
      add(FixedSums::OfWeight(places[i] == hot ? scaled[i] : 0, kSquares));
      if (places[i] == hot) places[i] = UINT32_MAX;
    }
#pragma unroll 1
    for (int step = 1; step < kWarpSize; step *= 2) add(OfLane(sums, Lane() ^ step));
    if (Lane() != 0) return;
    Sum(Slot(hot, threadIdx.x)).Add(sums.sum);
    if (kSquares) Squares(Slot(hot, threadIdx.x)).Add(sums.squares);
  }

  // Moves the cells to those of `map` from `first` on. The whole block must call it.
  __device__ void Flush(const CellMap& map, uint64_t first) const {
    __syncthreads();
    for (uint32_t place = threadIdx.x; place < width_; place += blockDim.x) {
      FixedSums sums = {};
#pragma unroll 1
      for (uint32_t k = 0; k < copies_; ++k) {
        sums.sum.Add(Sum(Slot(place, place + k)).Take());
        if (kSquares) sums.squares.Add(Squares(Slot(place, place + k)).Take());
      }
      if (IsEmpty(sums.sum.words, 2) && IsEmpty(sums.squares.words, 3)) continue;
      if (Word* into = map.Expect(first + place)) AtomicAdd(InGlobalMemory(into), sums, kSquares);
    }
    __syncthreads();
  }

 private:
  __device__ uint32_t Slot(uint32_t place, uint32_t copy) const {
    return place * copies_ + (copy & (copies_ - 1));
  }
  __device__ Limbs<2> Sum(uint32_t slot) const { return {limbs_ + slot, stride_}; }
  __device__ Limbs<3> Squares(uint32_t slot) const {
    return {limbs_ + Limbs<2>::kCount * stride_ + slot, stride_};
  }

  uint32_t* limbs_;
  uint32_t width_;
  uint32_t copies_;
  uint32_t stride_;
};

// Where the keys below `limit`, which come first, end. The whole block must call it.
__device__ uint32_t EndOfKeys(const uint32_t* keys, uint32_t begin, uint32_t end, uint32_t limit) {
  while (begin < end) {
    const uint32_t step = (end - begin - 1) / blockDim.x + 1;
    const uint32_t probe = begin + threadIdx.x * step;
    const uint32_t below = __syncthreads_count(probe < end && keys[probe] < limit);
    if (below == 0) break;
    end = min(end, begin + below * step);
    begin += (below - 1) * step + 1;
  }
  return begin;
}

// Block (x, y) goes through stretch y of the entries, and keeps those of slab x of each range.
template <bool kSquares>
__global__ void __launch_bounds__(tuning::kPrivateThreads)
    AddInSlabs(const __grid_constant__ RowsView rows, const __grid_constant__ CellMap map,
               const __grid_constant__ Slabs slabs, uint32_t stretch) {
  constexpr int kN = tuning::kSumItems;
  const Slab<kSquares> slab(slabs);
  const bool sorted = slabs.range_bits != 0;
  const auto* keys = static_cast<const uint32_t*>(rows.offsets.data);
  uint32_t begin = rows.begin + blockIdx.y * stretch;
  const uint32_t end = std::min(uint64_t{begin} + stretch, rows.end);
  const uint64_t origin = sorted ? 0 : slabs.first;
  while (begin < end) {
    const uint32_t range = sorted ? keys[begin] >> slabs.range_bits << slabs.range_bits : 0;
    const uint32_t stop =
        sorted ? EndOfKeys(keys, begin, end, range + (1U << slabs.range_bits)) : end;
    const uint32_t first = range + blockIdx.x * slabs.width;
    ForEachItemsOf<kN>(threadIdx.x, tuning::kPrivateThreads, begin, stop, [&](Items items) {
      double weights[kN];
      uint64_t targets[kN];
      Load<float>(rows.weight, items, weights);
      Locate(rows, items, targets);
      uint32_t places[kN];
      bool missed = false;
#pragma unroll
      for (int i = 0; i < kN; ++i) {
        const uint64_t cell = targets[i] - origin;
        weights[i] *= map.weight_scale;
        missed |= (cell >= slabs.cells) & (targets[i] != kDropped);
        places[i] = cell < slabs.cells ? static_cast<uint32_t>(cell) - first : UINT32_MAX;
      }
      if (missed && !sorted) map.ReportMiss();  // Keys were checked when they were made.
      slab.AddHotCell(places, weights);
#pragma unroll
      for (int i = 0; i < kN; ++i) {
        if (places[i] < slabs.width) slab.Add(places[i], weights[i]);
      }
    });
    slab.Flush(map, slabs.first + first);
    begin = stop;
  }
}

__global__ void SplitCells(ReducedCells cells, uint64_t* halves) {
  ForEachIndex(cells.count, [&](uint64_t i) {
    const FixedSums sums = FixedSums::Read(cells.cell(i), HasSquares(cells.storage));
    uint64_t* own = halves + 2 * i * CellWords(cells.storage);
    SplitIntoHalves(sums.sum, own);
    if (HasSquares(cells.storage)) SplitIntoHalves(sums.squares, own + 4);
  });
}

__global__ void JoinCells(const uint64_t* halves, ReducedCells cells) {
  ForEachIndex(cells.count, [&](uint64_t i) {
    const uint64_t* own = halves + 2 * i * CellWords(cells.storage);
    const bool has_squares = HasSquares(cells.storage);
    FixedSums{JoinHalves<2>(own), has_squares ? JoinHalves<3>(own + 4) : Wide<3>{}}.Write(
        cells.cell(i), has_squares);
  });
}

}  // namespace

// The blocks of a stretch run at the same time, so all but one find its entries in the cache.
cudaError_t LaunchFillInSlabs(const Gpu& gpu, const RowsView& rows, const CellMap& map,
                              const Slabs& slabs) {
  constexpr uint32_t kTurn = tuning::kPrivateThreads * tuning::kSumItems;
  const uint64_t entries = rows.end - rows.begin;
  const unsigned stretches = std::max(1U, gpu.multiprocessors / slabs.count);
  const uint32_t stretch = BlocksFor(BlocksFor(entries, kTurn), stretches) * kTurn;
  return LaunchWithShared(HasSquares(map.storage) ? AddInSlabs<true> : AddInSlabs<false>,
                          dim3(slabs.count, BlocksFor(entries, stretch)), slabs.bytes, gpu, rows,
                          map, slabs, stretch);
}

cudaError_t LaunchSplitCells(const Gpu& gpu, ReducedCells cells, uint64_t* halves) {
  return LaunchOver(gpu, cells.count, SplitCells, cells, halves);
}

cudaError_t LaunchJoinCells(const Gpu& gpu, const uint64_t* halves, ReducedCells cells) {
  return LaunchOver(gpu, cells.count, JoinCells, halves, cells);
}

}  // namespace binfleet::cuda
