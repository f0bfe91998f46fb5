#ifndef BINFLEET_SERVER_WORKER_BOOK_STORAGE_H_
#define BINFLEET_SERVER_WORKER_BOOK_STORAGE_H_

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "server/protocol/log_position.h"
#include "server/worker/histogram_shard.h"

namespace binfleet {

// Where a worker saves its shard of one book. Not thread-safe.
class BookStorage {
 public:
  // Copies tiles of a shard to the host.
  using Fetch = absl::FunctionRef<absl::Status(
      const HistogramShard&, std::span<const uint64_t> tiles, std::span<Word> words)>;

  virtual ~BookStorage() = default;

  // Of the last change that has been saved.
  virtual LogPosition position() const = 0;

  // DATA_LOSS, with the file's name, if saved data is corrupt or missing.
  virtual absl::StatusOr<HistogramShards> Load(Backend& backend) = 0;

  // After an error, either the previous checkpoint or this one can be loaded.
  virtual absl::Status Save(LogPosition position, HistogramShards& shards, Fetch fetch) = 0;

  virtual absl::Status Remove() = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_BOOK_STORAGE_H_
