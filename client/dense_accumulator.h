#ifndef BINFLEET_CLIENT_DENSE_ACCUMULATOR_H_
#define BINFLEET_CLIENT_DENSE_ACCUMULATOR_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "absl/container/flat_hash_set.h"
#include "core/tile_set.h"
#include "kernels/backend.h"

namespace binfleet {

using CellSink = std::function<absl::Status(uint64_t first, std::span<const Word> words)>;

// Passes on a store's tiles in ascending order, without the cells past its last block.
absl::Status ReadTiles(CellStore& store, const Layout& layout, const TileSet& tiles,
                       uint64_t blocks, const CellSink& sink);

// Whole blocks of a histogram, summed in this process on one device.
class DenseAccumulator {
 public:
  DenseAccumulator(std::shared_ptr<const Layout> layout, Backend& backend)
      : layout_(std::move(layout)), backend_(backend) {}

  // How many of `blocks` the accumulator does not hold yet.
  size_t CountMissing(std::span<const uint64_t> blocks) const;

  // `blocks` are those that the events touch.
  absl::Status Add(const Events& events, std::span<const uint64_t> blocks);

  // As ReadTiles, for a histogram with this many blocks.
  absl::Status Read(uint64_t blocks, const CellSink& sink) const;

  uint64_t bytes() const { return bytes_; }

 private:
  absl::Status Reserve(std::span<const uint64_t> blocks);

  const std::shared_ptr<const Layout> layout_;
  Backend& backend_;
  std::unique_ptr<CellStore> store_;
  absl::flat_hash_set<uint64_t> blocks_;
  TileSet tiles_;
  uint64_t bytes_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_DENSE_ACCUMULATOR_H_
