#include "kernels/cpu/scatter.h"

#include "kernels/cpu/accumulate.h"
#include "kernels/cpu/simd.h"
#include "kernels/cpu/tuning.h"

namespace binfleet::cpu {
namespace {

// A multiplicative hash, so that the strides of a histogram favour no owner.
size_t OwnerOf(uint64_t key, size_t owners) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return (key * kGoldenRatio >> 32) * owners >> 32;
}

void PrefetchForWrite(const Word* cell) { __builtin_prefetch(cell, 1); }

template <Storage kStorage>
WeightOf<kStorage> WeightAt(const void* weights, size_t i) {
  return weights == nullptr ? 1 : static_cast<const WeightOf<kStorage>*>(weights)[i];
}

// The arguments are copies, which no store to a cell can alias.
template <Storage kStorage, bool kPrefetch>
bool ScatterFlatAs(const CellMap map, const Chunk chunk) {
  constexpr size_t kWords = CellWords(kStorage);
  const size_t count = chunk.cells.size();
  const auto prefetch = [&](size_t i) {
    if (i < count && chunk.cells[i] < map.flat_cells) {
      PrefetchForWrite(map.flat + chunk.cells[i] * kWords);
    }
  };
  for (size_t i = 0; kPrefetch && i < kPrefetchDistance; ++i) prefetch(i);
  bool complete = true;
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) {
    if (kPrefetch) prefetch(i + kPrefetchDistance);
    const uint64_t cell = chunk.cells[i];
    if (cell < map.flat_cells) [[likely]] {
      AddEntry<kStorage>(map.flat + cell * kWords, WeightAt<kStorage>(chunk.weights, i),
                         IsMean(kStorage) ? chunk.samples[i] : 0);
    } else {
      complete &= cell == kDropped;
    }
  }
  return complete;
}

template <Storage kStorage>
bool LocateAs(const CellMap map, const Chunk chunk, std::span<Bucket> buckets) {
  bool complete = true;
  for (size_t i = 0; i < chunk.cells.size(); ++i) {
    if (chunk.cells[i] == kDropped) continue;
    Word* cell = map.Find(chunk.cells[i]);
    if (cell == nullptr) {
      complete = false;
      continue;
    }
    buckets[OwnerOf(reinterpret_cast<uintptr_t>(cell) >> kStripeShift, buckets.size())].push_back(
        {.cell = cell,
         .weight = BitCast<Word>(WeightAt<kStorage>(chunk.weights, i)),
         .sample = IsMean(kStorage) ? chunk.samples[i] : 0});
  }
  return complete;
}

template <Storage kStorage>
void DrainAs(std::span<const Located> entries) {
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i + kPrefetchDistance < entries.size()) {
      PrefetchForWrite(entries[i + kPrefetchDistance].cell);
    }
    const Located& entry = entries[i];
    AddEntry<kStorage>(entry.cell, BitCast<WeightOf<kStorage>>(entry.weight), entry.sample);
  }
}

}  // namespace

bool ScatterFlat(const CellMap& map, const Chunk& chunk) {
  const bool cached = map.flat_cells * map.cell_words * sizeof(Word) <= kCachedBytes;
  return VisitStorage(map.storage, [&]<Storage kStorage>() {
    return cached ? ScatterFlatAs<kStorage, false>(map, chunk)
                  : ScatterFlatAs<kStorage, true>(map, chunk);
  });
}

bool Locate(const CellMap& map, const Chunk& chunk, std::span<Bucket> buckets) {
  return VisitStorage(map.storage,
                      [&]<Storage kStorage>() { return LocateAs<kStorage>(map, chunk, buckets); });
}

void Drain(Storage storage, Bucket& bucket) {
  VisitStorage(storage, [&]<Storage kStorage>() { DrainAs<kStorage>(bucket); });
  bucket.clear();
}

bool ScatterRuns(const CellMap& map, const Chunk& chunk, size_t owner, size_t owners) {
  bool complete = true;
  for (size_t i = 0; i < chunk.cells.size(); ++i) {
    const uint64_t first = chunk.cells[i];
    if (first == kDropped) continue;
    map.ForEachPiece({first, chunk.width}, [&](Run piece) {
      if (OwnerOf(piece.first >> map.tile_shift, owners) != owner) return;
      Word* cells = map.Find(piece.first);
      if (cells == nullptr) {
        complete = false;
        return;
      }
      const size_t weight = i * chunk.width + (piece.first - first);
      AddRun(map.storage, cells, static_cast<const Word*>(chunk.weights) + weight, piece.count,
             IsMean(map.storage) ? chunk.samples[i] : 0);
    });
  }
  return complete;
}

}  // namespace binfleet::cpu
