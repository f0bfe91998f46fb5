#ifndef BINFLEET_SERVER_COORDINATOR_LOG_COMMIT_LOG_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_COMMIT_LOG_H_

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "rpc/channel.h"
#include "server/protocol/log_position.h"

namespace binfleet {

// How far one worker has come with one book.
struct Progress {
  // Then the log must keep positions [since, last.position].
  bool unsaved() const { return saved < last; }

  WorkerId worker = 0;
  BookNumber book = 0;
  LogPosition last;    // The last change for the worker in the log.
  LogPosition saved;   // The last in its checkpoint.
  uint64_t since = 0;  // No change after `saved` is earlier.
};

// What a log held at the start, apart from what tasks have added to the books.
struct FleetRecord {
  struct Start {
    uint64_t position;
    uint64_t incarnation;
  };
  struct Worker {
    WorkerId id = 0;
    worker_pb::Profile profile;
    bool departed = false;
    bool drained = false;
  };
  struct Book {
    BookNumber number = 0;
    v1::Book description;
    bool restoring = false;
    std::string damage;
  };

  std::vector<Start> starts;    // In order.
  std::vector<Worker> workers;  // By id.
  std::vector<Book> books;
};

// The changes of one book that a worker lacks, and that are no longer in memory.
struct Gap {
  LogPosition after;
  LogPosition before;
  uint64_t since = 0;  // No change in the gap is earlier.
  uint64_t until = 0;  // The position of the last.
};

// The one order of all that happens in a fleet. An entry counts once it has been synced, and no
// client or worker may learn of it before. Thread-safe.
class CommitLog {
 public:
  using CommitSink = absl::FunctionRef<absl::Status(const stored_pb::Commit&)>;
  using ChangeSink = absl::FunctionRef<absl::Status(worker_pb::Change)>;
  using LossSink = absl::FunctionRef<void(BookNumber, const std::string& cause)>;

  virtual ~CommitLog() = default;

  // Whether entries outlive the process. Then workers keep checkpoints too, and may come back.
  virtual bool durable() const = 0;

  // Its last start is this one.
  virtual const FleetRecord& recovered() const = 0;
  // Gives commits that add up to the same as the book's own. Its edits come first, each alone.
  virtual absl::Status ReadCommits(BookNumber book, CommitSink sink) = 0;

  // Appends to `frames` what the log keeps of a serialized change. It takes no lock.
  virtual void AddFrame(const Packet& change, std::vector<Packet>& frames) const = 0;
  // Gives the entry the next position. `frames` are those of its deliveries. On an error, such as a
  // full disk, nothing has changed.
  virtual absl::StatusOr<uint64_t> Append(stored_pb::Entry& entry, std::vector<Packet> frames) = 0;

  // Both give the last position that is synced, once all that has been appended so far is. `done`
  // runs at once or on the log's thread, and must not block.
  virtual absl::StatusOr<uint64_t> Sync() = 0;
  virtual void WhenSynced(std::function<void(absl::StatusOr<uint64_t>)> done) = 0;
  virtual uint64_t synced() const = 0;

  // After a failure nobody knows what the disk holds, so every later append and sync fails too.
  virtual absl::Status health() const = 0;
  virtual absl::Status Fail(const absl::Status& cause) = 0;

  // The disk that it takes; that as a fraction of its limit; and for how long it has been full.
  virtual uint64_t bytes() const = 0;
  virtual double fullness() const = 0;
  virtual absl::Duration FullFor() const = 0;

  // Syncs, applies all entries to the metadata, and says how far every worker has come.
  virtual absl::StatusOr<std::vector<Progress>> SyncAndApply() = 0;
  // The books that the worker should save now, so that the log can be truncated.
  virtual std::vector<BookNumber> DueCheckpoints(WorkerId worker) const = 0;

  // Reads the gaps' changes in order. A book whose changes are damaged or missing is handed to
  // `lose`, and no more of it is sent; the others go on.
  virtual absl::Status Replay(WorkerId worker, std::map<BookNumber, Gap> gaps, ChangeSink send,
                              LossSink lose) = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_COMMIT_LOG_H_
