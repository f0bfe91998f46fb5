#ifndef BINFLEET_SERVER_WORKER_CHECKPOINT_H_
#define BINFLEET_SERVER_WORKER_CHECKPOINT_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/protocol/log_position.h"
#include "server/protocol/messages.h"
#include "server/storage/frame.h"
#include "server/worker/histogram_shard.h"

namespace binfleet {

// One book's files in a worker's data directory: tiles, to which each checkpoint appends those that
// have changed, and a manifest, whose replacement makes the checkpoint count. Not thread-safe.
class Checkpoint {
 public:
  // Copies tiles of a store to the host.
  using Fetch = absl::FunctionRef<absl::Status(
      const HistogramShard&, std::span<const uint64_t> tiles, std::span<Word> words)>;

  // The books that have a manifest.
  static absl::StatusOr<std::set<BookNumber>> List(const Directory& directory);

  // Removes what a crash has left of books that have none.
  static absl::Status RemoveStrays(Directory& directory);

  Checkpoint(Directory& directory, BookNumber book) : directory_(directory), book_(book) {}

  // Of the last change in it.
  LogPosition place() const { return place_; }

  // DATA_LOSS, with the file's name, if a byte that counts is wrong or missing.
  absl::StatusOr<HistogramShards> Load(Backend& backend);

  // After an error the last checkpoint, or this one, is still whole.
  absl::Status Save(LogPosition place, HistogramShards& stores, Fetch fetch);

  absl::Status Remove();

 private:
  absl::Status LoadTiles(HistogramShards& stores) const;
  bool ShouldRewrite(const HistogramShards& stores) const;
  absl::StatusOr<uint64_t> WriteTiles(uint64_t generation, uint64_t offset,
                                      const HistogramShards& stores, Fetch fetch) const;
  absl::Status RemoveTilesBut(uint64_t generation) const;

  Directory& directory_;
  const BookNumber book_;
  LogPosition place_;
  uint64_t generation_ = 0;  // The latest that a manifest may name.
  uint64_t length_ = 0;      // Of its file; 0 if nothing may be appended to that.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_CHECKPOINT_H_
