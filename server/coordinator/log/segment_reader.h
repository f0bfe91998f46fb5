#ifndef BINFLEET_SERVER_COORDINATOR_LOG_SEGMENT_READER_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_SEGMENT_READER_H_

#include <cstdint>
#include <memory>
#include <set>
#include <string>

#include "absl/functional/function_ref.h"
#include "server/protocol/log_position.h"
#include "server/protocol/messages.h"
#include "server/storage/frame.h"

namespace binfleet {

// The log is kept in segments: files that are named by the first position in them.
inline constexpr char kSegmentKind[] = "journal";
std::string SegmentName(uint64_t segment);
absl::StatusOr<std::set<uint64_t>> ListSegments(const Directory& directory);

// Where the record of a position ends.
struct SegmentCursor {
  uint64_t position = 0;
  uint64_t segment = 0;
  uint64_t offset = 0;
};

// Reads records in turn, of those that had been written when it was made.
class SegmentReader {
 public:
  // Of `after`, the position is enough if one of `segments` starts with the next.
  SegmentReader(Directory& directory, std::set<uint64_t> segments, SegmentCursor after);

  // DATA_LOSS if the next record is damaged or is not there. The cursor stays then.
  absl::Status Next();

  const stored_pb::Entry& entry() const { return entry_; }
  const SegmentCursor& cursor() const { return cursor_; }

  // The changes of one of the entry's deliveries, with their book and places.
  absl::Status ReadChanges(int delivery, absl::FunctionRef<void(worker_pb::Change)> take) const;

 private:
  absl::Status OpenSegment(uint64_t segment);

  Directory& directory_;
  const std::set<uint64_t> segments_;
  SegmentCursor cursor_;
  std::unique_ptr<File> file_;
  uint64_t size_ = 0;
  stored_pb::Entry entry_;
  uint64_t changes_offset_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_SEGMENT_READER_H_
