#ifndef BINFLEET_CORE_TILE_SET_H_
#define BINFLEET_CORE_TILE_SET_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/batch.h"

namespace binfleet {

// A set of tile numbers, as a sparse bitmap: about two bits a tile where they lie close together.
class TileSet {
 public:
  void Insert(uint64_t tile) { words_[tile / 64] |= uint64_t{1} << (tile % 64); }

  // Inserts every tile that holds one of `cells`.
  void InsertCells(Run cells, int tile_shift);

  void Merge(const TileSet& other);
  // The bitmap, for a message: pairs of a tile's number over 64, and a bit for each of those tiles.
  std::vector<uint64_t> ToWords() const;
  static TileSet FromWords(std::span<const uint64_t> words);

  // The tiles that `other` lacks, ascending.
  std::vector<uint64_t> Without(const TileSet& other) const;

  std::vector<uint64_t> Sorted() const { return Without({}); }
  bool Contains(uint64_t tile) const;
  bool Overlaps(const TileSet& other) const;
  bool empty() const { return words_.empty(); }
  uint64_t Count() const;
  // Both take constant time.
  uint64_t CountAtLeast() const { return words_.size(); }
  uint64_t memory_bytes() const { return words_.capacity() * (2 * sizeof(uint64_t) + 1); }

 private:
  absl::flat_hash_map<uint64_t, uint64_t> words_;
};

// The same for ranges: the longer stretches of cells that a coordinator gives to shards.
using RangeSet = TileSet;

}  // namespace binfleet

#endif  // BINFLEET_CORE_TILE_SET_H_
