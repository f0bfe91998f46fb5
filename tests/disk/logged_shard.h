// One shard with its log and its store, driven by a script that has a model of its own. It needs no
// network and no thread, so a test can restart it thousands of times.
#ifndef BINFLEET_TESTS_DISK_LOGGED_SHARD_H_
#define BINFLEET_TESTS_DISK_LOGGED_SHARD_H_

#include <memory>

#include "absl/status/statusor.h"
#include "tests/disk/memory_disks.h"

namespace binfleet {

// The script commits small and large tasks, opens and closes histograms, writes whole checkpoints
// and deltas, removes a book, folds the log, and collects garbage.
class LoggedShard {
 public:
  virtual ~LoggedShard() = default;

  // Recovers, and says how many steps the disks hold. If they hold anything but what that many
  // steps add up to, that is INTERNAL.
  virtual absl::StatusOr<int> Open() = 0;

  // Makes the next step, counted from 1, durable. After an error it can be called again.
  virtual absl::Status Take(int step) = 0;

  // Only a restart helps.
  virtual bool failed() const = 0;
};

// The first disk is the data directory, and the second the store.
std::unique_ptr<LoggedShard> NewLoggedShard(MemoryDisks& disks);

// A data directory with these steps in two files of a journal of format 1. Its catalog has the
// first two, but is of today's schema.
absl::StatusOr<Files> MakeFormat1Directory(int steps);

}  // namespace binfleet

#endif  // BINFLEET_TESTS_DISK_LOGGED_SHARD_H_
