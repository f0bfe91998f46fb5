// Counts into cells that are too many for one multiprocessor's shared memory, but not for all of
// them together. One kernel distributes the entries to buckets, and a second counts each bucket.
//
// In each round, every bucket has the same number of slots. An entry that finds them taken goes to
// its cell by a global atomic, so no input can overload a bucket.
#include <algorithm>

#include "kernels/cuda/accumulate.cuh"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/locate.cuh"

namespace binfleet::cuda {
namespace {

constexpr uint32_t kVectorSlots = sizeof(Vector) / sizeof(uint16_t);
constexpr uint32_t kRoundVectors = tuning::kRoundEntries / kVectorSlots;

static_assert(kRoundVectors >> tuning::kMaxBucketBits > 0, "a bucket's slots are whole vectors");

// The whole warp must call it.
template <int N>
__device__ void CountGlobally(const CellMap& map, uint64_t (&targets)[N]) {
  Cell<Storage::kInt64> counts[N];
#pragma unroll
  for (int i = 0; i < N; ++i) counts[i] = {1};
  Combine(targets, counts);
#pragma unroll
  for (int i = 0; i < N; ++i) AddCount(map, targets[i], counts[i].words[0]);
}

// Each block takes one round.
__global__ void __launch_bounds__(tuning::kThreads, 4)
    Deal(const __grid_constant__ RowsView rows, const __grid_constant__ CellMap map,
         const __grid_constant__ Buckets buckets) {
  __shared__ uint32_t taken[1 << tuning::kMaxBucketBits];
  __shared__ Vector vectors[kRoundVectors];
  for (uint32_t i = threadIdx.x; i < buckets.count(); i += blockDim.x) taken[i] = 0;
  for (uint32_t i = threadIdx.x; i < kRoundVectors; i += blockDim.x) {
    vectors[i] = {~0U, ~0U, ~0U, ~0U};  // Buckets::kEmpty
  }
  __syncthreads();

  auto* slots = reinterpret_cast<uint16_t*>(vectors);
  const uint32_t bucket_slots = tuning::kRoundEntries >> buckets.bits;
  const uint64_t begin = rows.begin + uint64_t{blockIdx.x} * tuning::kRoundEntries;
  const uint64_t end = std::min(begin + tuning::kRoundEntries, rows.end);
  ForEachItemsOf<tuning::kCountItems>(threadIdx.x, blockDim.x, begin, end, [&](Items items) {
    uint64_t targets[tuning::kCountItems];
    Locate(rows, items, targets);
    bool left = false;
#pragma unroll
    for (uint64_t& target : targets) {
      if (target - buckets.first < buckets.cells) {
        const auto cell = static_cast<uint32_t>(target - buckets.first);
        const uint32_t bucket = buckets.BucketOf(cell);
        const uint32_t turn = atomicAdd(&taken[bucket], 1);
        if (turn < bucket_slots) {
          slots[bucket * bucket_slots + turn] = buckets.PlaceOf(cell);
          target = kDropped;
        }
      }
      left |= target != kDropped;
    }
    if (__any_sync(kAllLanes, left)) CountGlobally(map, targets);
  });
  __syncthreads();

  const uint32_t bucket_vectors = bucket_slots / kVectorSlots;
  for (uint32_t i = threadIdx.x; i < kRoundVectors; i += blockDim.x) {
    const uint64_t part = uint64_t{(i << buckets.bits) / kRoundVectors} * gridDim.x + blockIdx.x;
    Vector* to = reinterpret_cast<Vector*>(buckets.slots) + part * bucket_vectors;
    __stcs(to + (i & (bucket_vectors - 1)), vectors[i]);
  }
}

// Blocks with the same y share a bucket, whose slots are `count` vectors.
__global__ void __launch_bounds__(tuning::kPrivateThreads)
    CountBuckets(const __grid_constant__ Buckets buckets, uint64_t count,
                 const __grid_constant__ CellMap map) {
  uint32_t* counts = ClearShared<uint32_t>(buckets.places());
  const Vector* vectors = reinterpret_cast<const Vector*>(buckets.slots) + blockIdx.y * count;
  ForEachItems<tuning::kSlotVectors>(0, count, [&](Items items) {
    Vector loaded[tuning::kSlotVectors];
    LoadAs<Vector>(vectors, items, loaded);
#pragma unroll
    for (int i = 0; i < tuning::kSlotVectors; ++i) {
      if (!items.has(i)) break;
      uint16_t places[kVectorSlots];
      memcpy(places, &loaded[i], sizeof(Vector));
#pragma unroll
      for (const uint16_t place : places) {
        if (place != Buckets::kEmpty) atomicAdd(&counts[place], 1);
      }
    }
  });
  __syncthreads();
  for (uint32_t place = threadIdx.x; place < buckets.places(); place += blockDim.x) {
    AddCount(map, buckets.first + buckets.CellAt(blockIdx.y, place), counts[place]);
  }
}

}  // namespace

cudaError_t LaunchCountInBuckets(const Gpu& gpu, const RowsView& rows, const CellMap& map,
                                 const Buckets& buckets) {
  const unsigned rounds = BlocksFor(rows.end - rows.begin, tuning::kRoundEntries);
  Deal<<<rounds, tuning::kThreads, 0, gpu.stream>>>(rows, map, buckets);
  if (const cudaError_t error = cudaGetLastError(); error != cudaSuccess) return error;
  const dim3 blocks(std::max<unsigned>(gpu.multiprocessors / buckets.count(), 1), buckets.count());
  return LaunchWithShared(CountBuckets, blocks, buckets.places() * sizeof(uint32_t), gpu, buckets,
                          uint64_t{rounds} * (kRoundVectors >> buckets.bits), map);
}

}  // namespace binfleet::cuda
