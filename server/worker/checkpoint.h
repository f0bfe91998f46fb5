#ifndef BINFLEET_SERVER_WORKER_CHECKPOINT_H_
#define BINFLEET_SERVER_WORKER_CHECKPOINT_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "server/protocol/messages.h"
#include "server/storage/frame.h"
#include "server/worker/book_storage.h"

namespace binfleet {

// One book's files in a worker's data directory. Each checkpoint appends the changed tiles to the
// tiles file, and commits by replacing the manifest. Not thread-safe.
class Checkpoint final : public BookStorage {
 public:
  // The books that have a manifest.
  static absl::StatusOr<std::set<BookNumber>> List(const Directory& directory);

  // Removes the files of books that have no manifest.
  static absl::Status RemoveOrphans(Directory& directory);

  Checkpoint(Directory& directory, BookNumber book) : directory_(directory), book_(book) {}

  LogPosition position() const override { return position_; }
  absl::StatusOr<HistogramShards> Load(Backend& backend) override;
  absl::Status Save(LogPosition position, HistogramShards& shards, Fetch fetch) override;
  absl::Status Remove() override;

 private:
  absl::Status LoadTiles(HistogramShards& shards) const;
  bool ShouldRewrite(const HistogramShards& shards) const;
  absl::StatusOr<uint64_t> WriteTiles(uint64_t file_number, uint64_t offset,
                                      const HistogramShards& shards, Fetch fetch) const;
  absl::Status RemoveTilesExcept(uint64_t file_number) const;

  Directory& directory_;
  const BookNumber book_;
  LogPosition position_;
  uint64_t file_number_ = 0;  // The latest tiles file that the manifest on disk may name.
  uint64_t length_ = 0;       // Of that file; 0 if the next checkpoint must start a new one.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_CHECKPOINT_H_
