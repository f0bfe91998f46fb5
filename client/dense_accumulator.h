#ifndef BINFLEET_CLIENT_DENSE_ACCUMULATOR_H_
#define BINFLEET_CLIENT_DENSE_ACCUMULATOR_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "absl/container/flat_hash_set.h"
#include "kernels/backend.h"
#include "kernels/sparse/dense_tiles.h"

namespace binfleet {

using CellSink = std::function<absl::Status(uint64_t first, std::span<const Word> words)>;

// Whole blocks of a histogram, summed in this process on one device.
class DenseAccumulator {
 public:
  DenseAccumulator(std::shared_ptr<const Layout> layout, Backend& backend)
      : layout_(std::move(layout)), backend_(backend) {}

  // How many of `blocks` the accumulator does not hold yet.
  size_t CountMissing(std::span<const uint64_t> blocks) const;

  // `blocks` are those that the events touch.
  absl::Status Add(const Events& events, std::span<const uint64_t> blocks);

  // Passes on its tiles in ascending order, without the cells past this many blocks.
  absl::Status Read(uint64_t blocks, const CellSink& sink) const;

  uint64_t bytes() const { return tiles_ ? tiles_->count() * layout_->tile_bytes() : 0; }

 private:
  absl::Status Reserve(std::span<const uint64_t> blocks);

  const std::shared_ptr<const Layout> layout_;
  Backend& backend_;
  std::optional<DenseTiles> tiles_;
  absl::flat_hash_set<uint64_t> blocks_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_DENSE_ACCUMULATOR_H_
