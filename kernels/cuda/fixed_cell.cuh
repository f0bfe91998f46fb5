// Atomic addition to fixed cells. An atomic returns the word that it found, which tells its caller
// the carry. Each carry is thus passed on exactly once, whatever other threads do in between.
#ifndef BINFLEET_KERNELS_CUDA_FIXED_CELL_CUH_
#define BINFLEET_KERNELS_CUDA_FIXED_CELL_CUH_

#include <cstdint>

#include "core/storage.h"
#include "kernels/cuda/items.cuh"

namespace binfleet::cuda {

// Returns the word that it found, or 0 if there is nothing to add.
__device__ inline Word FetchAdd(Word* word, Word addend) {
  return addend == 0 ? 0 : atomicAdd(reinterpret_cast<AtomicWord*>(word), addend);
}

// Returns the next carry.
__device__ inline Word AddWithCarry(Word* word, Word addend, Word carry) {
  addend += carry;
  return (addend < carry) | (FetchAdd(word, addend) + addend < addend);
}

__device__ inline void AtomicAdd(Word* cell, const FixedSums& sums, bool has_squares) {
  const Word carry = AddWithCarry(cell, sums.sum.words[0], 0);
  FetchAdd(cell + (has_squares ? 2 : 1), sums.sum.words[1] + carry);
  if (!has_squares) return;
  const Word* squares = sums.squares.words;
  const Word low_carry = AddWithCarry(cell + 1, squares[0], 0);
  FetchAdd(cell + 4, squares[2] + AddWithCarry(cell + 3, squares[1], low_carry));
}

// Adds each lane's sums to global memory, unless the cell is null. The whole warp must call it.
//
// Of two neighbouring lanes, the even one adds both sums of w and the odd one both sums of w^2, so
// that adjacent words travel as one request. All requests of a round leave before any is awaited.
template <int N>
__device__ void WarpAtomicAdd(Word* const (&cells)[N], const FixedSums (&sums)[N]) {
  const bool odd = Lane() % 2 != 0;
  Word* lowest[2 * N];
  Word addends[2 * N][3];
#pragma unroll
  for (int i = 0; i < N; ++i) {
    auto* partner = reinterpret_cast<Word*>(
        __shfl_xor_sync(kAllLanes, reinterpret_cast<uintptr_t>(cells[i]), 1));
    lowest[2 * i] = (odd ? partner : cells[i]) + odd;
    lowest[2 * i + 1] = (odd ? cells[i] : partner) + odd;
#pragma unroll
    for (int k = 0; k < 3; ++k) {
      const Word sum = cells[i] != nullptr && k < 2 ? sums[i].sum.words[k % 2] : 0;
      const Word square = cells[i] != nullptr ? sums[i].squares.words[k] : 0;
      const Word given = __shfl_xor_sync(kAllLanes, odd ? sum : square, 1);
      addends[2 * i][k] = odd ? given : sum;
      addends[2 * i + 1][k] = odd ? square : given;
    }
  }
  const auto add = [](Word* word, Word addend) {
    return addend == 0 ? 0 : FetchAdd(InGlobalMemory(word), addend);
  };
  Word found[2 * N];
#pragma unroll
  for (int j = 0; j < 2 * N; ++j) found[j] = add(lowest[j], addends[j][0]);
#pragma unroll
  for (int j = 0; j < 2 * N; ++j) {
    const Word carry = found[j] + addends[j][0] < addends[j][0];
    addends[j][1] += carry;
    addends[j][2] += addends[j][1] < carry;
  }
#pragma unroll
  for (int j = 0; j < 2 * N; ++j) found[j] = add(lowest[j] + 2, addends[j][1]);
#pragma unroll
  for (int j = 0; j < 2 * N; ++j) {
    if (odd) add(lowest[j] + 3, addends[j][2] + (found[j] + addends[j][1] < addends[j][1]));
  }
}

// Adds `count` weights of `scale`, a power of two whose square needs no rounding. It is out of
// line, so that kernels which count do not grow by it.
static __device__ __noinline__ void AddFixedCount(Word* cell, uint32_t count, double scale,
                                                  bool has_squares) {
  AtomicAdd(InGlobalMemory(cell), {ToFixed<2>(count * scale), ToFixed<3>(count * scale * scale)},
            has_squares);
}

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_FIXED_CELL_CUH_
