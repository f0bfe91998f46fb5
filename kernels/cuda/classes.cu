// Numbers the distinct keys of a column through a hash table. Each block keeps what it has looked
// up in a table of its own, so that a column of few keys is read at the speed of memory.
#include <cuda/atomic>

#include "kernels/cuda/items.cuh"
#include "kernels/cuda/launch.h"

namespace binfleet::cuda {
namespace {

constexpr uint32_t kNoSlot = UINT32_MAX;
constexpr uint32_t kCacheSlots = 1U << tuning::kClassCacheBits;

// The states of a slot. After these comes its class.
constexpr uint32_t kFree = 0;
constexpr uint32_t kBusy = 1;
constexpr uint32_t kFirstClass = 2;

struct Found {
  uint32_t slot;
  uint32_t number;
};

// Finds a key, together with the class that earlier columns gave its row. The thread that adds one
// calls `new_class`, while others that meet the slot wait. kNoSlot if `probes` slots are all taken.
template <::cuda::thread_scope kScope, typename NewClass>
__device__ Found FindOrAdd(const ClassTable& table, uint32_t probes, int64_t key, uint32_t earlier,
                           const NewClass& new_class) {
  const uint64_t hash = (key + (uint64_t{earlier} << 24)) * 0x9e3779b97f4a7c15;
  uint32_t slot = hash >> (64 - table.bits);
  for (; probes > 0; --probes, slot = (slot + 1) & ((1U << table.bits) - 1)) {
    const ::cuda::atomic_ref<uint32_t, kScope> state(table.states[slot]);
    uint32_t seen = state.load(::cuda::memory_order_acquire);
    if (seen == kFree && state.compare_exchange_strong(seen, kBusy, ::cuda::memory_order_acquire)) {
      table.keys[slot] = key;
      table.earlier[slot] = earlier;
      const uint32_t number = new_class();
      state.store(kFirstClass + number, ::cuda::memory_order_release);
      return {slot, number};
    }
    while (seen == kBusy) seen = state.load(::cuda::memory_order_acquire);
    if (table.keys[slot] == key && table.earlier[slot] == earlier)
      return {slot, seen - kFirstClass};
  }
  return {kNoSlot, 0};
}

// Past the limit every row gets class 0, and the table stays half empty.
__device__ __noinline__ uint32_t ClassOf(const ClassView& view, int64_t key, uint32_t earlier) {
  const ::cuda::atomic_ref<uint32_t, ::cuda::thread_scope_device> count(*view.count);
  if (count.load(::cuda::memory_order_relaxed) > view.limit) return 0;
  return FindOrAdd<::cuda::thread_scope_device>(
             view.table, 1U << view.table.bits, key, earlier,
             [&] { return min(count.fetch_add(1, ::cuda::memory_order_relaxed), view.limit); })
      .number;
}

__device__ void Lower(uint32_t* first_row, uint32_t row) {
  if (row < *static_cast<volatile uint32_t*>(first_row)) atomicMin(first_row, row);
}

template <int N>
__device__ void LoadKeys(const ClassColumn& column, Items items, int64_t (&keys)[N]) {
  if (column.regular.bins == 0) return LoadIntegers(column.values, items, keys);
  double x[N];
  Load<float>(column.values, items, x);
#pragma unroll
  for (int i = 0; i < N; ++i) keys[i] = column.regular.KeyOf(x[i]);
}

__global__ void __launch_bounds__(tuning::kPrivateThreads, 1)
    Classify(const __grid_constant__ ClassView view) {
  constexpr int kN = tuning::kCountItems;
  __shared__ int64_t cached_keys[kCacheSlots];
  __shared__ uint32_t cached_earlier[kCacheSlots];
  __shared__ uint32_t states[kCacheSlots];
  __shared__ uint32_t first_rows[kCacheSlots];
  for (uint32_t slot = threadIdx.x; slot < kCacheSlots; slot += blockDim.x) {
    states[slot] = kFree;
    first_rows[slot] = UINT32_MAX;
  }
  __syncthreads();

  const ClassTable cache = {cached_keys, cached_earlier, states, tuning::kClassCacheBits};
  ForEachItems<kN>(0, view.column.values.size, [&](Items items) {
    int64_t keys[kN];
    uint32_t classes[kN] = {};
    if (view.refines) LoadAs<uint32_t>(view.classes, items, classes);
    LoadKeys(view.column, items, keys);
#pragma unroll
    for (int i = 0; i < kN; ++i) {
      if (!items.has(i)) break;
      const auto look_up = [&] { return ClassOf(view, keys[i], classes[i]); };
      Found found = FindOrAdd<::cuda::thread_scope_block>(cache, tuning::kClassCacheProbes, keys[i],
                                                          classes[i], look_up);
      if (found.slot != kNoSlot) {
        Lower(&first_rows[found.slot], items.entry(i));
      } else {
        found.number = look_up();
        Lower(&view.first_rows[found.number], items.entry(i));
      }
      view.classes[items.entry(i)] = found.number;
    }
  });
  __syncthreads();
  for (uint32_t slot = threadIdx.x; slot < kCacheSlots; slot += blockDim.x) {
    if (states[slot] != kFree)
      Lower(&view.first_rows[states[slot] - kFirstClass], first_rows[slot]);
  }
}

__global__ void TakeExamples(const __grid_constant__ Column column, const uint32_t* rows,
                             uint32_t count, Word* out) {
  ForEachIndex(count, [&](uint64_t i) {
    out[i] = column.is_float() ? AsWord(ValueAt<double>(column, rows[i]))
                               : ValueAt<int64_t>(column, rows[i]);
  });
}

}  // namespace

cudaError_t LaunchClassify(const Gpu& gpu, const ClassView& view) {
  const unsigned blocks =
      BlocksFor(view.column.values.size, tuning::kPrivateThreads * tuning::kCountItems);
  Classify<<<std::min<unsigned>(blocks, gpu.multiprocessors), tuning::kPrivateThreads, 0,
             gpu.stream>>>(view);
  return cudaGetLastError();
}

cudaError_t LaunchTakeExamples(const Gpu& gpu, const Column& column, const uint32_t* rows,
                               uint32_t count, Word* out) {
  return LaunchOver(gpu, count, TakeExamples, column, rows, count, out);
}

}  // namespace binfleet::cuda
