#ifndef BINFLEET_SERVER_WORKER_FORMAT1_DIRECTORY_H_
#define BINFLEET_SERVER_WORKER_FORMAT1_DIRECTORY_H_

#include <memory>
#include <string>

#include "core/cancel_check.h"
#include "server/protocol/log_position.h"
#include "server/storage/directory.h"
#include "server/store/object_store.h"

namespace binfleet {

// A worker's data directory from release 0.1.0, whose checkpoints have yet to go to the store.
// Nothing in it changes until RemoveFiles. Thread-safe.
class Format1Directory {
 public:
  // Null if it holds no such worker. The directory must outlive the result.
  static absl::StatusOr<std::unique_ptr<Format1Directory>> Open(Directory& directory);

  const stored_pb::Identity& identity() const { return identity_; }
  uint64_t position() const { return position_; }  // The latest in its checkpoints.
  const std::string& path() const { return directory_.path(); }

  // Worker.Import. NOT_FOUND if it has no checkpoint of the book.
  absl::StatusOr<worker_pb::Checkpoint> Import(BookNumber book, const std::string& name,
                                               ObjectAccess& store, const CancelCheck& check) const;

  // Only those that a worker wrote. Any others are the user's.
  absl::Status RemoveFiles() const;

 private:
  Format1Directory(Directory& directory, stored_pb::Identity identity, uint64_t position)
      : directory_(directory), identity_(std::move(identity)), position_(position) {}

  Directory& directory_;
  const stored_pb::Identity identity_;
  const uint64_t position_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_WORKER_FORMAT1_DIRECTORY_H_
