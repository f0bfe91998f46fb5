// A cell in registers, and how it is added to those of other lanes and to one in memory.
#ifndef BINFLEET_KERNELS_CUDA_CELL_CUH_
#define BINFLEET_KERNELS_CUDA_CELL_CUH_

#include <cstdint>
#include <type_traits>

#include "core/storage.h"
#include "kernels/cuda/fixed_cell.cuh"
#include "kernels/cuda/items.cuh"

namespace binfleet::cuda {

// The types that kernels load weights as, and the next narrower ones.
template <Storage S>
using WeightOf = std::conditional_t<S == Storage::kInt64, int64_t, double>;
template <Storage S>
using NarrowWeightOf = std::conditional_t<S == Storage::kInt64, int32_t, float>;

template <Storage S>
struct Cell {
  static constexpr int kWords = CellWords(S);

  __device__ static Cell Read(const Word* from) {
    Cell cell;
#pragma unroll
    for (int i = 0; i < kWords; ++i) cell.words[i] = from[i];
    return cell;
  }

  // One entry, of any storage but the means.
  __device__ static Cell OfWeight(WeightOf<S> weight, double fixed_scale) {
    Cell cell;
    if constexpr (IsFixed(S)) {
      FixedSums::OfWeight(weight * fixed_scale, HasSquares(S)).Write(cell.words, HasSquares(S));
    } else {
      cell.words[0] = BitCast<Word>(weight);
      if constexpr (S == Storage::kWeight) cell.words[1] = AsWord(weight * weight);
    }
    return cell;
  }

  __device__ bool empty() const { return IsEmpty(words, kWords); }
  __device__ void Add(const Cell& other) { AddCell(S, words, other.words); }

  Word words[kWords];
};

// Another lane's copy of a value that is made of words.
template <typename Value>
__device__ Value OfLane(Value value, int lane) {
  Word words[sizeof(Value) / sizeof(Word)];
  memcpy(words, &value, sizeof(value));
#pragma unroll
  for (Word& word : words) word = __shfl_sync(kAllLanes, word, lane);
  memcpy(&value, words, sizeof(value));
  return value;
}

__device__ inline void AtomicAddReal(Word* word, double value) {
  atomicAdd(reinterpret_cast<double*>(word), value);
}

template <Storage S>
__device__ void AtomicAdd(Word* into, const Cell<S>& cell) {
  if constexpr (S == Storage::kInt64) {
    atomicAdd(reinterpret_cast<AtomicWord*>(into), cell.words[0]);
  } else if constexpr (IsFixed(S)) {
    AtomicAdd(into, FixedSums::Read(cell.words, HasSquares(S)), HasSquares(S));
  } else if constexpr (!IsMean(S)) {
#pragma unroll
    for (int i = 0; i < cell.kWords; ++i) AtomicAddReal(into + i, AsDouble(cell.words[i]));
  } else if (!cell.empty()) {
    // The first to arrive sets the shift, which then never changes.
    const Word offered = ShiftFor(AsDouble(cell.words[kShift]));
    const Word found = atomicCAS(reinterpret_cast<AtomicWord*>(into + kShift), 0, offered);
    const MeanSums sums = SumsAbout(cell.words, AsDouble(found == 0 ? offered : found));
    AtomicAddReal(into + kSumW, AsDouble(cell.words[kSumW]));
    AtomicAddReal(into + kSumWD, sums.wd);
    AtomicAddReal(into + kSumWD2, sums.wd2);
    if constexpr (S == Storage::kWeightedMean) {
      AtomicAddReal(into + kSumW2, AsDouble(cell.words[kSumW2]));
    }
  }
}

// Adds `count` entries of weight 1 to a cell that is not a mean, unless it is kDropped.
__device__ inline void AddCount(const CellMap& map, uint64_t cell, uint32_t count) {
  Word* into = count == 0 ? nullptr : map.Expect(cell);
  if (into == nullptr) return;
  into = InGlobalMemory(into);
  if (map.storage == Storage::kInt64) {
    AtomicAdd(into, Cell<Storage::kInt64>{count});
  } else if (IsFixed(map.storage)) {
    AddFixedCount(into, count, map.weight_scale, HasSquares(map.storage));
  } else {
    for (uint32_t i = 0; i < map.cell_words; ++i) AtomicAddReal(into + i, count);
  }
}

// Shared memory adds doubles in a compare-and-swap loop, so each form saves trips to its banks.
template <Storage S>
__device__ void SharedAtomicAdd(Word* into, const Cell<S>& cell, bool paired) {
  if constexpr (S == Storage::kWeight) {
#if __CUDA_ARCH__ >= 900 && CUDART_VERSION >= 12040
    if (paired) {
      auto* pair = reinterpret_cast<ulonglong2*>(into);
      for (ulonglong2 seen = *pair;;) {
        Cell<S> sum = {seen.x, seen.y};
        sum.Add(cell);
        const ulonglong2 found = atomicCAS(pair, seen, ulonglong2{sum.words[0], sum.words[1]});
        if (found.x == seen.x && found.y == seen.y) return;
        seen = found;
      }
    }
#endif
    // Eight cells span all banks, so the next eight lanes take the words in the other order.
    const bool swapped = Lane() / 8 % 2 != 0;
    AtomicAddReal(into + swapped, AsDouble(swapped ? cell.words[1] : cell.words[0]));
    AtomicAddReal(into + !swapped, AsDouble(swapped ? cell.words[0] : cell.words[1]));
  } else {
    AtomicAdd(into, cell);
  }
}

// Adds each lane's cell to global memory, unless `into` is null. The whole warp must call it.
template <Storage S>
__device__ void WarpAtomicAdd(Word* into, const Cell<S>& cell) {
  if constexpr (S == Storage::kWeight) {
    // Two neighbouring lanes add one cell's w and w^2, which then travel as a single request.
    const bool odd = Lane() % 2 != 0;
    auto* partner =
        reinterpret_cast<Word*>(__shfl_xor_sync(kAllLanes, reinterpret_cast<uintptr_t>(into), 1));
    const Word given = __shfl_xor_sync(kAllLanes, odd ? cell.words[0] : cell.words[1], 1);
    if (Word* even_cell = odd ? partner : into) {
      AtomicAddReal(InGlobalMemory(even_cell) + odd, AsDouble(odd ? given : cell.words[0]));
    }
    if (Word* odd_cell = odd ? into : partner) {
      AtomicAddReal(InGlobalMemory(odd_cell) + odd, AsDouble(odd ? cell.words[1] : given));
    }
  } else if (into != nullptr) {
    AtomicAdd(InGlobalMemory(into), cell);
  }
}

// Of the lanes that share a target, leaves the sum in the first and drops the others. Matching all
// lanes is slow, so that happens only when two neighbours show that some bin is hot.
template <typename Value>
__device__ void CombineLanes(uint64_t& target, Value& value) {
  const unsigned above = ~1U << Lane();
  const bool live = target != kDropped;
  const int neighbour = __ffs(__ballot_sync(kAllLanes, live) & above) - 1;
  const auto low_bits = static_cast<uint32_t>(target);
  const bool repeats = __shfl_sync(kAllLanes, low_bits, neighbour) == low_bits;
  if (!__any_sync(kAllLanes, live && neighbour >= 0 && repeats)) return;

  const unsigned peers = __match_any_sync(kAllLanes, target);
  unsigned rank = __popc(peers & ~above) - 1;
  if (rank != 0) target = kDropped;
  // A tree: in each round, peers of even rank take in the next, and those of odd rank leave.
  for (unsigned later = live ? peers & above : 0; __any_sync(kAllLanes, later != 0); rank /= 2) {
    const Value next = OfLane(value, __ffs(later) - 1);
    if (later != 0) value.Add(next);
    later &= ~__ballot_sync(kAllLanes, rank % 2 != 0);
  }
}

// Sums what goes to a hot bin, within the thread and then within the warp, which must all call it.
template <Storage S, int N>
__device__ void Combine(uint64_t (&targets)[N], Cell<S> (&values)[N]) {
#pragma unroll
  for (int i = 1; i < N; ++i) {
    if (targets[i] == targets[0]) {
      values[0].Add(values[i]);
      targets[i] = kDropped;
    }
  }
#pragma unroll
  for (int i = 0; i < N; ++i) CombineLanes(targets[i], values[i]);
}

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_CELL_CUH_
