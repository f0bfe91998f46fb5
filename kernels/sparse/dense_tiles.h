#ifndef BINFLEET_KERNELS_SPARSE_DENSE_TILES_H_
#define BINFLEET_KERNELS_SPARSE_DENSE_TILES_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/tile_set.h"
#include "kernels/backend.h"

namespace binfleet {

// A CellStore, and which tiles it has.
class DenseTiles {
 public:
  explicit DenseTiles(std::unique_ptr<CellStore> store) : store_(std::move(store)) {}

  CellStore& store() const { return *store_; }
  const TileSet& set() const { return set_; }
  uint64_t count() const { return tiles_.size(); }

  std::span<const uint64_t> Sorted() {
    if (sorted_ == tiles_.size()) return tiles_;
    const auto unsorted = tiles_.begin() + static_cast<ptrdiff_t>(sorted_);
    std::sort(unsorted, tiles_.end());
    std::inplace_merge(tiles_.begin(), unsorted, tiles_.end());
    sorted_ = tiles_.size();
    return tiles_;
  }

  // As CellStore::Reserve.
  absl::Status Reserve(std::span<const uint64_t> tiles) {
    BF_RETURN_IF_ERROR(store_->Reserve(tiles));
    for (const uint64_t tile : tiles) {
      if (!set_.Contains(tile)) tiles_.push_back(tile);
      set_.Insert(tile);
    }
    return absl::OkStatus();
  }

 private:
  std::unique_ptr<CellStore> store_;
  TileSet set_;
  std::vector<uint64_t> tiles_;
  size_t sorted_ = 0;  // How many of `tiles_` are in order.
};

}  // namespace binfleet

#endif  // BINFLEET_KERNELS_SPARSE_DENSE_TILES_H_
