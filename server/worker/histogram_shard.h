#ifndef BINFLEET_SERVER_WORKER_HISTOGRAM_SHARD_H_
#define BINFLEET_SERVER_WORKER_HISTOGRAM_SHARD_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "core/tile_set.h"
#include "kernels/backend.h"
#include "server/protocol/change_codec.h"

namespace binfleet {

// A worker's tiles of one histogram, and which of them have changed since its checkpoint. Not
// thread-safe.
class HistogramShard {
 public:
  static absl::StatusOr<HistogramShard> Open(const v1::Spec& spec, Backend& backend);

  const Layout& layout() const { return *layout_; }
  CellStore& cells() const { return *cells_; }
  const TileSet& tiles() const { return tiles_; }
  uint64_t tile_count() const { return tile_count_; }
  // Cached until the next Reserve.
  std::span<const uint64_t> SortedTiles();

  // Any change to cells or tiles.
  absl::Status Apply(const worker_pb::Change& change);

  absl::Status Reserve(std::span<const uint64_t> tiles);
  // Overwrites reserved tiles, whose cells come one after another.
  absl::Status Set(std::span<const uint64_t> tiles, std::span<const Word> words);
  absl::Status Clear(std::span<const uint64_t> tiles);

  // All tiles count as changed until the first MarkSaved, since tracking single ones costs time.
  const TileSet& changed() const { return all_changed_ ? tiles_ : changed_; }
  void MarkSaved();

 private:
  HistogramShard() = default;

  absl::Status Zero(std::span<const Run> runs);  // Each lies within one tile.
  void NoteChanged(const Column& cells);
  void NoteChanged(Run cells);

  std::shared_ptr<const Layout> layout_;
  std::unique_ptr<CellStore> cells_;
  TileSet tiles_;
  uint64_t tile_count_ = 0;
  std::vector<uint64_t> sorted_tiles_;
  bool all_changed_ = true;
  TileSet changed_;
  uint64_t noted_ = 0;  // Entries, since `changed_` was last counted.
};

// By their indices in the book.
using HistogramShards = std::map<uint32_t, HistogramShard>;

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_HISTOGRAM_SHARD_H_
