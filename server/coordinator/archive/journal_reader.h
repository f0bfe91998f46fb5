#ifndef BINFLEET_SERVER_COORDINATOR_ARCHIVE_JOURNAL_READER_H_
#define BINFLEET_SERVER_COORDINATOR_ARCHIVE_JOURNAL_READER_H_

#include <cstdint>
#include <memory>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "server/disk/frame.h"
#include "server/place.h"
#include "server/stored.h"

namespace binfleet {

// The journal is kept in segments: files that are named by the first position in them.
inline constexpr char kSegmentKind[] = "journal";
std::string SegmentName(uint64_t segment);
absl::StatusOr<std::set<uint64_t>> ListSegments(const Directory& directory);

// Where the record of a position ends.
struct JournalCursor {
  uint64_t position = 0;
  uint64_t segment = 0;
  uint64_t offset = 0;
};

// Reads records in turn, of those that had been written when it was made.
class JournalReader {
 public:
  // Of `after`, the position is enough if one of `segments` starts with the next.
  JournalReader(Directory& directory, std::set<uint64_t> segments, JournalCursor after);

  // DATA_LOSS if the next record is damaged or is not there. The cursor stays then.
  absl::Status Next();

  const disk::Entry& entry() const { return entry_; }
  const JournalCursor& cursor() const { return cursor_; }

  // The changes of one of the entry's deliveries, with their book and places.
  absl::Status ReadChanges(int delivery, absl::FunctionRef<void(wire::Change)> take) const;

 private:
  absl::Status OpenSegment(uint64_t segment);

  Directory& directory_;
  const std::set<uint64_t> segments_;
  JournalCursor cursor_;
  std::unique_ptr<File> file_;
  uint64_t size_ = 0;
  disk::Entry entry_;
  uint64_t changes_offset_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_ARCHIVE_JOURNAL_READER_H_
