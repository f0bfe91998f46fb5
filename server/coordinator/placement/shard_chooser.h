#ifndef BINFLEET_SERVER_COORDINATOR_PLACEMENT_SHARD_CHOOSER_H_
#define BINFLEET_SERVER_COORDINATOR_PLACEMENT_SHARD_CHOOSER_H_

#include <map>

#include "absl/synchronization/mutex.h"
#include "server/coordinator/shards/shard_table.h"

namespace binfleet {

// Chooses the shard of one book that takes a new range or replica on a worker. A book that takes
// much of a worker gets several shards there, so that it can be spread over others later.
// Thread-safe.
class ShardChooser {
 public:
  ShardChooser(BookNumber book, ShardTable& table) : book_(book), table_(table) {
    table_.AddBook(book_);
  }
  ShardChooser(const ShardChooser&) = delete;
  ShardChooser& operator=(const ShardChooser&) = delete;
  ~ShardChooser() { table_.ForgetBook(book_); }

  ShardTable& table() const { return table_; }
  absl::StatusOr<ShardTable::Spread> Spread() const { return table_.SpreadOf(book_); }

  // `room` is one of the spread's.
  ShardId Choose(const ShardTable::Spread& spread, const ShardTable::Room& room);
  // For what the shard's ranges would take if all their cells were filled.
  void Declare(ShardId shard, int64_t bytes);

 private:
  // 0 if there are none.
  ShardId Smallest(const std::vector<ShardId>& shards) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const BookNumber book_;
  ShardTable& table_;
  absl::Mutex mutex_;
  std::map<ShardId, uint64_t> declared_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_PLACEMENT_SHARD_CHOOSER_H_
