// Adding to a cell whose storage is known at compile time.
#ifndef BINFLEET_KERNELS_CPU_ACCUMULATE_H_
#define BINFLEET_KERNELS_CPU_ACCUMULATE_H_

#include <cstdint>
#include <type_traits>

#include "core/storage.h"

namespace binfleet::cpu {

// For the fixed storages it has been scaled.
template <Storage kStorage>
using WeightOf = std::conditional_t<kStorage == Storage::kInt64, int64_t, double>;

// Calls `visit.operator()<storage>()`.
template <typename Visitor>
auto VisitStorage(Storage storage, const Visitor& visit) {
  // clang-format off
  switch (storage) {
    case Storage::kDouble:      return visit.template operator()<Storage::kDouble>();
    case Storage::kInt64:       return visit.template operator()<Storage::kInt64>();
    case Storage::kWeight:      return visit.template operator()<Storage::kWeight>();
    case Storage::kMean:        return visit.template operator()<Storage::kMean>();
    case Storage::kFixedDouble: return visit.template operator()<Storage::kFixedDouble>();
    case Storage::kFixedWeight: return visit.template operator()<Storage::kFixedWeight>();
    default:                    return visit.template operator()<Storage::kWeightedMean>();
  }
  // clang-format on
}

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

}  // namespace binfleet::cpu

#endif  // BINFLEET_KERNELS_CPU_ACCUMULATE_H_
