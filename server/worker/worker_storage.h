#ifndef BINFLEET_SERVER_WORKER_WORKER_STORAGE_H_
#define BINFLEET_SERVER_WORKER_WORKER_STORAGE_H_

#include <memory>
#include <set>

#include "server/protocol/messages.h"
#include "server/storage/directory.h"
#include "server/worker/book_storage.h"

namespace binfleet {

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
