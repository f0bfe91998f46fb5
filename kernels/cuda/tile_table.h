#ifndef BINFLEET_KERNELS_CUDA_TILE_TABLE_H_
#define BINFLEET_KERNELS_CUDA_TILE_TABLE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "core/batch.h"
#include "core/layout.h"
#include "kernels/cuda/context.h"
#include "kernels/cuda/views.h"

namespace binfleet::cuda {

// The memory of one histogram's tiles. Those of the first Reserve form the map's flat run, if they
// are consecutive. The others are entered in a hash table on the device.
class TileTable {
 public:
  // Kernels set `missed`, which starts as zero, when they find no tile for a cell. It may be null.
  TileTable(Context& context, const Layout& layout, DeviceArray<uint32_t> missed);

  // As CellStore::Reserve.
  absl::Status Reserve(std::span<const uint64_t> tiles);

  // Calls `queue`, during which the tiles stay where they are, and the addresses in map() and
  // memory() are valid.
  absl::Status WithAddresses(absl::FunctionRef<absl::Status()> queue);

  // Waits for the work that is queued, and fails if it missed a tile since the last check.
  absl::Status CheckMisses();

  const CellMap& map() const { return map_; }
  uint64_t bytes() const { return count_ * tile_words() * sizeof(Word); }

  // The shortest run that holds every reserved cell.
  Run cells() const;

  // The shortest stretch of addresses that holds every tile.
  std::span<Word> memory() const { return memory_; }

 private:
  // The tiles of one Reserve, which lie one after another.
  struct Extent {
    std::unique_ptr<TileMemory::Allocation> memory;
    std::vector<uint64_t> hashed;  // Empty for the flat run.
  };

  size_t tile_words() const { return size_t{map_.cell_words} << map_.tile_shift; }
  bool Has(uint64_t tile) const;
  absl::Status GrowSlots(size_t tiles);
  absl::Status RefreshAddresses();
  absl::Status Enter(std::span<const Extent> extents);

  Context& context_;
  CellMap map_;
  std::unique_ptr<TileMemory::Allocation> slots_;
  DeviceArray<uint32_t> missed_;
  std::vector<Extent> extents_;
  // TileMemory::compactions() when the addresses were entered. Unset if they must be entered anew.
  std::optional<uint64_t> entered_at_;
  std::span<Word> memory_;
  absl::flat_hash_set<uint64_t> hashed_;
  uint64_t count_ = 0;
  uint64_t lowest_ = UINT64_MAX;
  uint64_t highest_ = 0;
};

}  // namespace binfleet::cuda

#endif  // BINFLEET_KERNELS_CUDA_TILE_TABLE_H_
