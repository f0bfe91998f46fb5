// The kernels that work on whole cells: those of Sums, and those in scratch.
#include <bit>
#include <cfloat>

#include "core/batch.h"
#include "kernels/cuda/accumulate.cuh"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/magnitude.cuh"
#include "kernels/cuda/total.cuh"

namespace binfleet::cuda {
namespace {

__device__ uint64_t CellAt(const SumsView& sums, uint64_t position) {
  uint64_t run = 0;
  for (uint64_t left = sums.run_count; left > 1; left -= left / 2) {
    if (position >= sums.runs[run + left / 2].position) run += left / 2;
  }
  return sums.runs[run].cell + (position - sums.runs[run].position);
}

__global__ void SetCells(SumsView sums, CellMap map) {
  ForEachIndex(sums.end - sums.begin, [&](uint64_t i) {
    Word* into = map.Expect(CellAt(sums, sums.begin + i));
    if (into == nullptr) return;
    for (uint32_t k = 0; k < map.cell_words; ++k) into[k] = sums.words[i * map.cell_words + k];
  });
}

__global__ void SetRounded(ReducedCells from, uint64_t first,
                           const __grid_constant__ Restriding order,
                           const __grid_constant__ CellMap map, Weighed* magnitude) {
  const bool compensated = CellFormat::Reduced(from.storage).compensated;
  MagnitudeSum sum;
  ForEachIndex(from.count, [&](uint64_t i) {
    Word* into = map.Expect(order.Transpose(first + i));
    if (into == nullptr) return;
    const Word* cell = from.cell(i);
    for (uint32_t k = 0; k < map.cell_words; ++k) {
      into[k] = compensated ? AsWord(NumberOf(from.storage, cell, k).Rounded()) : cell[k];
    }
    sum.Add(MagnitudeOfCell(from.storage, cell));
  });
  sum.AddTo(magnitude);
}

__global__ void AddMultiples(ReducedCells into, ReducedCells from, Factors factors) {
  ForEachIndex(into.count, [&](uint64_t i) {
    AddMultiple(into.storage, into.cell(i), from.storage, from.cell(i), factors);
  });
}

__global__ void AddNll(NllView view, LongSum* total) {
  LongSum sum;
  ForEachIndex(view.observed.count, [&](uint64_t i) {
    sum.Add(CellNll(view.observed.storage, view.observed.cell(i), view.expected.storage,
                    view.expected.cell(i), view.axes, view.rank, view.first + i));
  });
  uint64_t place = 0;
  CombineLanes(place, sum);
  if (place != kDropped) AtomicAdd(total, sum);
}

__device__ Compensated NumberAt(const Word* numbers, uint64_t i) {
  const Compensated number = NumberOf(Storage::kDouble, numbers, i);
  return std::isfinite(number.residual) ? number : Compensated{number.sum, 0};
}

__global__ void FindExponents(SplitView view) {
  ForEachIndex(view.count, [&](uint64_t i) {
    const Compensated number = NumberAt(view.numbers, i);
    const double size = fmax(fabs(number.sum), fabs(number.residual));
    view.exponents[i] = ilogb(fmin(fmax(size, DBL_MIN), DBL_MAX)) + 1;
  });
}

// Takes the whole multiples of 2^grid out of x.
__device__ double TakeMultiples(double& x, int grid) {
  const double taken = scalbn(trunc(scalbn(x, -grid)), grid);
  x -= taken;
  return taken;
}

// Each grid is `bits` finer than the last, which leaves a double room for every rank's multiples.
__global__ void Split(SplitView view, int bits) {
  ForEachIndex(view.count, [&](uint64_t i) {
    auto [sum, residual] = NumberAt(view.numbers, i);
    LongSum parts = {sum};
    if (std::isfinite(sum)) {
      const int grid = view.exponents[i] - bits;
      parts.sum = TakeMultiples(sum, grid) + TakeMultiples(residual, grid);
      parts.errors.sum = TakeMultiples(sum, grid - bits) + TakeMultiples(residual, grid - bits);
      parts.errors.residual = sum + residual;
    }
    view.parts[i] = parts;
  });
}

__global__ void Join(SplitView view) {
  ForEachIndex(view.count, [&](uint64_t i) { SetNumber(view.numbers, i, view.parts[i].Folded()); });
}

}  // namespace

template <Storage S, int N>
__device__ void Produce(const SumsView& sums, const CellMap& /*map*/, Items items,
                        uint64_t (&targets)[N], Cell<S> (&values)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const uint64_t position = items.entry(i);
    values[i] = items.has(i) ? Cell<S>::Read(sums.words + (position - sums.begin) * CellWords(S))
                             : Cell<S>{};
    targets[i] = values[i].empty() ? kDropped : CellAt(sums, position);
  }
}

cudaError_t LaunchAdd(const Gpu& gpu, const SumsView& sums, const CellMap& map) {
  return AccumulateGlobally(gpu, sums, map);
}

cudaError_t LaunchSet(const Gpu& gpu, const SumsView& sums, const CellMap& map) {
  return LaunchOver(gpu, sums.end - sums.begin, SetCells, sums, map);
}

cudaError_t LaunchSetRounded(const Gpu& gpu, ReducedCells from, uint64_t first,
                             const Restriding& order, const CellMap& map, Weighed* magnitude) {
  return LaunchOver(gpu, from.count, SetRounded, from, first, order, map, magnitude);
}

cudaError_t LaunchAddMultiple(const Gpu& gpu, ReducedCells into, ReducedCells from,
                              Factors factors) {
  return LaunchOver(gpu, into.count, AddMultiples, into, from, factors);
}

cudaError_t LaunchNll(const Gpu& gpu, const NllView& view, LongSum* total) {
  return LaunchOver(gpu, view.observed.count, AddNll, view, total);
}

cudaError_t LaunchFindExponents(const Gpu& gpu, const SplitView& view) {
  return LaunchOver(gpu, view.count, FindExponents, view);
}

cudaError_t LaunchSplit(const Gpu& gpu, const SplitView& view, int ranks) {
  const int headroom = static_cast<int>(std::bit_width(2U * ranks - 1));
  return LaunchOver(gpu, view.count, Split, view, DBL_MANT_DIG - headroom);
}

cudaError_t LaunchJoin(const Gpu& gpu, const SplitView& view) {
  return LaunchOver(gpu, view.count, Join, view);
}

}  // namespace binfleet::cuda
