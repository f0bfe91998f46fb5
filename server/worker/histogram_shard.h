#ifndef BINFLEET_SERVER_WORKER_HISTOGRAM_SHARD_H_
#define BINFLEET_SERVER_WORKER_HISTOGRAM_SHARD_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "core/tile_set.h"
#include "kernels/sparse/hybrid_store.h"
#include "server/protocol/messages.h"

namespace binfleet {

// A worker's cells of one histogram, and which dense tiles have changed since its checkpoint. Not
// thread-safe.
class HistogramShard {
 public:
  static absl::StatusOr<HistogramShard> Open(const v1::Spec& spec, Backend& backend);

  const Layout& layout() const { return cells_->layout(); }
  HybridStore& cells() const { return *cells_; }

  // Any change to cells or tiles.
  absl::Status Apply(const worker_pb::Change& change);
  // For changes that all have entries. Those for lists are joined, since each batch of them makes a
  // GPU sort, and the host wait for it.
  absl::Status Scatter(std::span<const worker_pb::Change* const> changes);

  // Those that have become dense are among them.
  TileSet ChangedTiles() const;
  void MarkSaved();

 private:
  HistogramShard() = default;

  absl::Status Scatter(const worker_pb::Entries& message);
  absl::Status Zero(std::span<const Run> runs);
  void NoteChanged(const Column& cells);
  void NoteChanged(Run cells);

  std::unique_ptr<HybridStore> cells_;

  // The tiles of the checkpoint, and those of them that have changed. Tracking single ones costs
  // time, so both are emptied once nearly all have.
  TileSet saved_;
  uint64_t saved_count_ = 0;
  TileSet changed_;
  uint64_t noted_ = 0;  // Entries, since `changed_` was last counted.
};

// By their indices in the book.
using HistogramShards = std::map<uint32_t, HistogramShard>;

// Empty if the coordinator knows the histogram's memory without a report.
std::optional<worker_pb::MemoryUse> UseOf(uint32_t index, const HistogramShard& histogram);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_HISTOGRAM_SHARD_H_
