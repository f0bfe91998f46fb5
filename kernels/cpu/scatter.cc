#include "kernels/cpu/scatter.h"

#include <algorithm>
#include <array>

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

template <Storage kStorage>
bool LocateAs(const CellMap map, const Chunk chunk, std::span<Bucket> buckets, SparseCells* rest) {
  bool complete = true;
  for (size_t i = 0; i < chunk.cells.size(); ++i) {
    if (chunk.cells[i] == kDropped) continue;
    Word* cell = map.Find(chunk.cells[i]);
    if (cell == nullptr) {
      complete = false;
      if (rest == nullptr) continue;
      std::array<Word, CellWords(kStorage)> own = {};
      AddEntry<kStorage>(own.data(), WeightAt<kStorage>(chunk.weights, i),
                         IsMean(kStorage) ? chunk.samples[i] : 0);
      rest->numbers.push_back(chunk.cells[i]);
      for (const Word word : own) rest->words.push_back(word);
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
void FlushBucketAs(std::span<const Located> entries) {
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i + kPrefetchDistance < entries.size()) {
      PrefetchForWrite(entries[i + kPrefetchDistance].cell);
    }
    const Located& entry = entries[i];
    AddLoneEntry<kStorage>(entry.cell, BitCast<WeightOf<kStorage>>(entry.weight), entry.sample);
  }
}

}  // namespace

bool Locate(const CellMap& map, const Chunk& chunk, std::span<Bucket> buckets, SparseCells* rest) {
  return VisitStorage(map.storage, [&]<Storage kStorage>(StorageTag<kStorage>) {
    return LocateAs<kStorage>(map, chunk, buckets, rest);
  });
}

void FlushBucket(Storage storage, Bucket& bucket) {
  VisitStorage(storage,
               [&]<Storage kStorage>(StorageTag<kStorage>) { FlushBucketAs<kStorage>(bucket); });
  bucket.clear();
}

bool ScatterRuns(const CellMap& map, const Chunk& chunk, size_t owner, size_t owners) {
  const auto is_flat = [&](uint64_t first) {
    return first == kDropped || first + chunk.width <= map.flat_cells;
  };
  if (owners == 1 && std::ranges::all_of(chunk.cells, is_flat)) {
    AddRuns(map.storage, map.flat, chunk.cells, chunk.weights, chunk.width, chunk.samples);
    return true;
  }
  static constexpr std::array<uint64_t, 1> kFromStart = {0};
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
      AddRuns(map.storage, cells, kFromStart, static_cast<const Word*>(chunk.weights) + weight,
              piece.count, IsMean(map.storage) ? chunk.samples + i : nullptr);
    });
  }
  return complete;
}

}  // namespace binfleet::cpu
