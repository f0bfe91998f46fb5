#ifndef BINFLEET_SERVER_COORDINATOR_LOG_METADATA_DB_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_METADATA_DB_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/coordinator/log/segment_reader.h"
#include "server/storage/database.h"

namespace binfleet {

// How far one worker has come with one book.
struct Progress {
  // Then the journal must keep positions [since, last.position].
  bool unsaved() const { return saved < last; }

  WorkerId worker = 0;
  BookNumber book = 0;
  LogPosition last;    // The last change for it in the journal.
  LogPosition saved;   // The last in its checkpoint.
  uint64_t since = 0;  // No change after `saved` is earlier.
};

// What the catalog holds, but for what tasks have added to the books.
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

// The SQLite catalog: all that the journal's entries add up to, as far as its cursor. Not
// thread-safe.
class MetadataDb {
 public:
  using CommitSink = absl::FunctionRef<absl::Status(const stored_pb::Commit&)>;

  static absl::StatusOr<MetadataDb> Open(Directory& directory);

  absl::StatusOr<SegmentCursor> ReadCursor();

  // Takes the reader's entries up to `position`, in one transaction.
  absl::Status Fold(SegmentReader& reader, uint64_t position);

  absl::StatusOr<FleetRecord> ReadFleet();
  absl::StatusOr<std::vector<Progress>> ReadProgress();

  // Gives commits that add up to the same as the book's own.
  absl::Status ReadCommits(BookNumber book, CommitSink sink);

 private:
  explicit MetadataDb(std::unique_ptr<Database> database) : database_(std::move(database)) {}

  std::unique_ptr<Database> database_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_METADATA_DB_H_
