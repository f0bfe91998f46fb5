// Sums rows of many weights without an atomic for each. A thread keeps to one of the weights, so a
// warp reads a row in one piece. If the bins are few, it has cells of its own in shared memory.
// Otherwise the rows are sorted, and its sum stays in registers until the bin changes.
#include "kernels/cuda/accumulate.cuh"
#include "kernels/cuda/launch.h"

namespace binfleet::cuda {
namespace {

template <typename Narrow, typename T, int N>
__device__ void Gather(const Column& column, const uint32_t (&places)[N], T (&values)[N]) {
  constexpr ColumnType kWide = TypeOf<T>();
  constexpr ColumnType kNarrow = TypeOf<Narrow>();
  if (column.type == kNarrow && !column.scalar) {
#pragma unroll
    for (int i = 0; i < N; ++i)
      values[i] = __ldcs(static_cast<const Narrow*>(column.data) + places[i]);
  } else if (column.type == kWide && !column.scalar) {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = __ldcs(static_cast<const T*>(column.data) + places[i]);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) values[i] = ValueAt<T>(column, places[i]);
  }
}

template <Storage S>
__device__ void AddSum(const SpreadView& view, const CellMap& map, uint32_t key, uint32_t k,
                       const Cell<S>& sum) {
  const uint64_t offset = view.offsets.TakeOffset(key);
  const uint64_t base = __ldg(view.bases + uint64_t{key} * view.width + k);
  if (base == kDropped) return;
  if (Word* into = map.Expect(base + offset)) AtomicAdd(InGlobalMemory(into), sum);
}

// Many threads must wait for their weights at once, so small cells get few registers.
template <Storage S>
constexpr int kMinBlocks =
#if __CUDA_ARCH__ >= 800
    IsFixed(S) || IsMean(S) ? 3 : 5;
#else
    3;
#endif

template <Storage S>
__global__ void __launch_bounds__(tuning::kThreads, kMinBlocks<S>)
    AddSorted(const __grid_constant__ SpreadView view, const uint64_t* keyed,
              const __grid_constant__ CellMap map) {
  constexpr int kN = tuning::kCountItems;
  const uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  const uint32_t k = thread % view.width;
  const uint32_t begin = thread / view.width * tuning::kSortedStretchRows;
  const uint32_t end = min(begin + tuning::kSortedStretchRows, view.rows);
  const auto* sorted = reinterpret_cast<const uint32_t*>(keyed);
  const auto row_at = [&](uint32_t i) { return __ldg(sorted + 2 * min(i, end - 1)); };
  const auto key_at = [&](uint32_t i) { return i < end ? __ldg(sorted + 2 * i + 1) : view.no_key; };
  uint32_t key = key_at(begin);
  Cell<S> sum = {};
  for (uint32_t first = begin; key != view.no_key; first += kN) {
    uint32_t places[kN];
#pragma unroll
    for (int i = 0; i < kN; ++i) places[i] = row_at(first + i) * view.width + k;
    WeightOf<S> weights[kN];
    Gather<NarrowWeightOf<S>>(view.weight, places, weights);
    // Each turn takes the items of one key, and ends its sum unless the next row has it too.
    for (int from = 0, to = 0; from < kN && key != view.no_key; from = to) {
      const bool goes_on = key_at(first + kN) == key;
      if (goes_on) to = kN;
      while (to < kN && key_at(first + to) == key) ++to;
#pragma unroll
      for (int i = 0; i < kN; ++i) {
        if (i < from || i >= to) continue;
        if constexpr (IsMean(S)) {
          AddSample(S, sum.words, weights[i], ValueAt<double>(view.sample, row_at(first + i)));
        } else {
          sum.Add(Cell<S>::OfWeight(weights[i], map.weight_scale));
        }
      }
      if (goes_on) break;
      AddSum(view, map, key, k, sum);
      key = key_at(first + to);
      sum = {};
    }
  }
}

// Each `width` threads of a block are a team, with a copy of all cells. Dropped rows have cells
// too, which spares a branch.
template <Storage S, typename Weight>
__global__ void __launch_bounds__(tuning::kTeamThreads, 1)
    AddInTeams(const __grid_constant__ SpreadView view, const uint8_t* row_keys,
               const __grid_constant__ CellMap map) {
  constexpr int kN = tuning::kTeamLoadBytes / sizeof(Weight);
  struct alignas(sizeof(Cell<S>)) Slot : Cell<S> {};
  const uint32_t width = view.width;
  const uint32_t teams = blockDim.x / width;
  const uint32_t k = threadIdx.x % width;
  const uint32_t team = threadIdx.x / width;
  const uint32_t cells = (view.no_key + 1) * width;
  auto* copies = reinterpret_cast<Slot*>(ClearShared<Word>(teams * cells * Cell<S>::kWords));
  Slot* own = copies + team * cells + k;

  const Weight* weights = static_cast<const Weight*>(view.weight.data) + k;
  const auto add = [](Slot sum, Weight weight) {
    sum.Add(Cell<S>::OfWeight(weight, 1));
    return sum;
  };

  // The next rows are on their way while these are added.
  Weight next[kN];
  uint32_t next_keys[kN / 4];
  const auto load = [&](uint32_t first) {
    if (first + kN > view.rows) return;
#pragma unroll
    for (int i = 0; i < kN; ++i) next[i] = __ldcs(weights + (first + i) * width);
    const auto* packed = reinterpret_cast<const uint32_t*>(row_keys + first);
#pragma unroll
    for (int i = 0; i < kN / 4; ++i) next_keys[i] = __ldg(packed + i);
  };
  const uint32_t step = gridDim.x * teams * kN;
  uint32_t first = (blockIdx.x * teams + team) * kN;
  for (load(first); first + kN <= view.rows; first += step) {
    uint32_t keys[kN];
    Weight now[kN];
#pragma unroll
    for (int i = 0; i < kN; ++i) {
      keys[i] = next_keys[i / 4] >> (i % 4 * 8) & 0xff;
      now[i] = next[i];
    }
    load(first + step);
    // Two at a time, since each waits for shared memory.
#pragma unroll
    for (int i = 0; i < kN; i += 2) {
      Slot& one = own[keys[i] * width];
      Slot& other = own[keys[i + 1] * width];
      Slot later = other;
      const Slot sum = add(one, now[i]);
      if (keys[i] == keys[i + 1]) later = sum;
      one = sum;
      other = add(later, now[i + 1]);
    }
  }
  for (; first < view.rows; ++first) {
    Slot& last = own[row_keys[first] * width];
    last = add(last, weights[first * width]);
  }
  __syncthreads();
  for (uint32_t key = team; key < view.no_key; key += teams) {
    Cell<S> sum = {};
    for (uint32_t copy = 0; copy < teams; ++copy) sum.Add(copies[copy * cells + key * width + k]);
    if (!sum.empty()) AddSum(view, map, key, k, sum);
  }
}

template <Storage S>
auto* TeamKernel(ColumnType weight) {
  return weight == ColumnType::kFloat32 ? AddInTeams<S, float> : AddInTeams<S, double>;
}

}  // namespace

cudaError_t LaunchAddInTeams(const Gpu& gpu, const SpreadView& view, const uint8_t* keys,
                             const CellMap& map, uint32_t teams) {
  auto* kernel = map.storage == Storage::kWeight ? TeamKernel<Storage::kWeight>(view.weight.type)
                                                 : TeamKernel<Storage::kDouble>(view.weight.type);
  if (const cudaError_t error = AllowShared(kernel, gpu); error != cudaSuccess) return error;
  const size_t bytes =
      size_t{teams} * (view.no_key + 1) * view.width * map.cell_words * sizeof(Word);
  kernel<<<gpu.multiprocessors, teams * view.width, bytes, gpu.stream>>>(view, keys, map);
  return cudaGetLastError();
}

cudaError_t LaunchAddSorted(const Gpu& gpu, const SpreadView& view, const uint64_t* sorted,
                            const CellMap& map) {
  const uint64_t threads = uint64_t{BlocksFor(view.rows, tuning::kSortedStretchRows)} * view.width;
  return VisitStorage(map.storage, [&](auto storage) {
    AddSorted<decltype(storage)::value>
        <<<BlocksFor(threads, tuning::kThreads), tuning::kThreads, 0, gpu.stream>>>(view, sorted,
                                                                                    map);
    return cudaGetLastError();
  });
}

}  // namespace binfleet::cuda
