#ifndef BINFLEET_SERVER_WORKER_WORKER_STORAGE_H_
#define BINFLEET_SERVER_WORKER_WORKER_STORAGE_H_

#include <cstdint>
#include <memory>
#include <set>
#include <span>

#include "absl/functional/function_ref.h"
#include "server/protocol/log_position.h"
#include "server/protocol/messages.h"
#include "server/storage/directory.h"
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

// Where a worker saves its identity and its books: in a data directory, or nowhere. Thread-safe.
class WorkerStorage {
 public:
  virtual ~WorkerStorage() = default;

  // Whether a restarted worker gets its cells back.
  virtual bool durable() const = 0;

  // The saved identity, or a new one.
  virtual absl::StatusOr<stored_pb::Identity> OpenIdentity() = 0;
  virtual absl::Status SaveIdentity(const stored_pb::Identity& identity) = 0;

  // The books that have a checkpoint.
  virtual absl::StatusOr<std::set<BookNumber>> ListBooks() const = 0;
  virtual std::unique_ptr<BookStorage> OpenBook(BookNumber book) = 0;

  // Removes the files that a crash has left of books without a checkpoint.
  virtual absl::Status RemoveOrphans() = 0;
};

// For a worker with --in-memory. It saves nothing, and refuses checkpoints.
std::unique_ptr<WorkerStorage> NewMemoryStorage();

// The directory must outlive the result.
std::unique_ptr<WorkerStorage> NewDirectoryStorage(Directory& directory);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_WORKER_STORAGE_H_
