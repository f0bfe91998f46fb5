// Adding to a cell whose storage is known at compile time.
#ifndef BINFLEET_KERNELS_CPU_ACCUMULATE_H_
#define BINFLEET_KERNELS_CPU_ACCUMULATE_H_

#include <cstdint>
#include <type_traits>

#include "core/storage.h"

namespace binfleet::cpu {

// The type of a weight. For the fixed storages, the weight has been multiplied by WeightScale.
template <Storage kStorage>
using WeightOf = std::conditional_t<kStorage == Storage::kInt64, int64_t, double>;

template <Storage kStorage>
inline void AddEntry(Word* cell, WeightOf<kStorage> weight, double sample) {
  if constexpr (IsMean(kStorage)) {
    AddSample(kStorage, cell, weight, sample);
  } else if constexpr (kStorage == Storage::kInt64) {
    cell[0] += weight;
  } else if constexpr (IsFixed(kStorage)) {
    FixedSums::OfWeight(weight, HasSquares(kStorage)).AddTo(cell, HasSquares(kStorage));
  } else {
    AddTo(cell[0], weight);
    if constexpr (kStorage == Storage::kWeight) AddTo(cell[1], weight * weight);
  }
}

// As AddEntry, for a cell on its own: w and w^2 take one load and one store.
template <Storage kStorage>
inline void AddLoneEntry(Word* cell, WeightOf<kStorage> weight, double sample) {
  if constexpr (kStorage == Storage::kWeight) {
    using Pair = double __attribute__((vector_size(16), aligned(8), may_alias));
    *reinterpret_cast<Pair*>(cell) += Pair{weight, weight * weight};
  } else {
    AddEntry<kStorage>(cell, weight, sample);
  }
}

// Null weights mean 1.
template <Storage kStorage>
WeightOf<kStorage> WeightAt(const void* weights, size_t i) {
  return weights == nullptr ? 1 : static_cast<const WeightOf<kStorage>*>(weights)[i];
}

// Always inlined: otherwise GCC sees a function with no side effect, and removes the call.
[[gnu::always_inline]] inline void PrefetchForWrite(const Word* cell) {
  __builtin_prefetch(cell, 1, 2);
}

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_ACCUMULATE_H_
