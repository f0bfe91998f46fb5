#ifndef BINFLEET_SERVER_COORDINATOR_LOG_COMMIT_LOG_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_COMMIT_LOG_H_

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "core/clock.h"
#include "rpc/packet.h"
#include "server/coordinator/log/garbage_collector.h"
#include "server/protocol/log_position.h"

namespace binfleet {

// What a log held at the start, apart from what tasks have added to the books.
struct FleetRecord {
  struct Book {
    BookNumber number = 0;
    v1::Book description;
    bool restoring = false;
    std::string damage;
  };
  struct Shard {
    // Its checkpoint is still in the data directory of the worker of format 1 that has its id.
    bool awaits_import() const { return saved != LogPosition() && checkpoints.empty(); }

    ShardKey key;
    LogPosition last;   // Its last change in the log.
    LogPosition saved;  // The last in its checkpoints.
    std::vector<worker_pb::Checkpoint> checkpoints;
  };

  std::vector<LogStart> starts;  // In order.
  stored_pb::Capacity capacity;
  std::map<WorkerId, worker_pb::Profile> format1_workers;  // Those that had not departed.
  WorkerId last_format1_worker = 0;
  std::vector<Book> books;
  std::vector<Shard> shards;  // By key.
};

// What goes into the log beside an entry.
struct EntryData {
  std::string frames;  // Of its extents that have no part, whose offsets count from here.
  ObjectPin objects;   // The segment or the checkpoint that the entry names.
};

// A serialized change, without its home and position.
struct LoggedChange {
  LogPosition position;
  Packet bytes;
};

// The one order of all that happens in a fleet. An entry counts once it has been synced, and no
// client or worker may learn of it before. It has no threads of its own. Thread-safe.
class CommitLog {
 public:
  using CommitSink = absl::FunctionRef<absl::Status(const stored_pb::Commit&)>;
  using SyncWaiter = std::function<void(absl::StatusOr<uint64_t>)>;

  virtual ~CommitLog() = default;

  // Whether entries outlive the process. Then any shard can be rebuilt on any worker.
  virtual bool durable() const = 0;
  // Whether another coordinator may take the log over at any time, unnoticed.
  virtual bool shared() const = 0;
  virtual GarbageCollector& objects() = 0;

  // Its last start is this one.
  virtual const FleetRecord& recovered() const = 0;
  // Gives commits that add up to the same as the book's own. Its edits come first, each alone.
  virtual absl::Status ReadCommits(BookNumber book, CommitSink sink) = 0;

  // Gives the entry the next position. On an error, such as a full disk, nothing has changed.
  virtual absl::StatusOr<uint64_t> Append(stored_pb::Entry& entry, EntryData data) = 0;

  // Both give the last position that is synced, once all that has been appended so far is. `done`
  // runs at once or after SyncForWaiters, and must not block.
  virtual absl::StatusOr<uint64_t> Sync() = 0;
  virtual void WhenSynced(SyncWaiter done) = 0;
  virtual uint64_t synced() const = 0;
  // Sync, and then the log is known to have had no later owner when this was called. WhenSynced
  // shows that too, so a deposed lead gives no answer but UNAVAILABLE.
  virtual absl::Status Confirm() = 0;
  // For a durable position that `who` has seen. If the log lacks it, acknowledged tasks are lost,
  // and the log fails with DATA_LOSS.
  virtual absl::Status CheckHistory(uint64_t run, uint64_t position, const std::string& who) = 0;

  // The steps of three loops. The first syncs for WhenSynced, and returns the calls of its `done`s
  // for the loop to make; AwaitWaiters is its wait. The second folds entries into the metadata and
  // deletes rows, and the third deletes objects.
  [[nodiscard]] virtual std::vector<std::function<void()>> SyncForWaiters() = 0;
  virtual void AwaitWaiters() = 0;
  virtual void Maintain() = 0;
  virtual void CollectGarbage() = 0;

  // After a failure nobody knows what the disk holds, so every later append and sync fails too.
  virtual absl::Status health() const = 0;
  virtual absl::Status Fail(const absl::Status& cause) = 0;

  // The rows and segments that it keeps; that as a fraction of its limit; and for how long it has
  // been full.
  virtual uint64_t bytes() const = 0;
  virtual double fullness() const = 0;
  virtual absl::Duration FullFor() const = 0;
  // Sets where it is, and its lags.
  virtual void Describe(v1::FleetStatus& status) const = 0;

  // What a shard keeps in the log until its next checkpoint.
  struct Unsaved {
    ShardKey shard;
    LogPosition saved;
    uint64_t own_bytes = 0;
    uint64_t pinned_bytes = 0;  // With the other shards' parts of the same rows and segments.
    MonotonicTime since;
  };
  virtual std::vector<Unsaved> ListUnsaved() const = 0;

  // The shard's next changes after `after`, as far as the synced position `until`, and about
  // `max_bytes` of them at most. DATA_LOSS if one is damaged, or is known to be missing.
  virtual absl::StatusOr<std::vector<LoggedChange>> ReadChanges(ShardKey shard, LogPosition after,
                                                                uint64_t until,
                                                                uint64_t max_bytes) = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_COMMIT_LOG_H_
