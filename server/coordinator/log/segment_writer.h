#ifndef BINFLEET_SERVER_COORDINATOR_LOG_SEGMENT_WRITER_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_SEGMENT_WRITER_H_

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "server/coordinator/log/commit_log.h"

namespace binfleet {

using Extent = stored_pb::Commit::Extent;
using Extents = google::protobuf::RepeatedPtrField<Extent>;

// The changes of a larger task go to the store, and not into the row of the log.
inline constexpr uint64_t kMaxInlineBytes = 256 << 10;

// Joins the extent to the last one, if it follows that.
void AppendExtent(const Extent& extent, Extents& extents);

// Appends the change's frame to those of an entry.
void AppendInline(const std::string& change, EntryData& data, Extents& extents);

// Writes one task's changes to the store, before its commit. Not thread-safe.
class SegmentWriter {
 public:
  // The name must be pinned from now until its entry is in the log.
  SegmentWriter(ObjectAccess& store, std::string name) : store_(store), name_(std::move(name)) {}

  const std::string& name() const { return name_; }

  absl::Status Add(Packet change, Extents& extents);
  // Nothing is durable before this.
  absl::Status Flush();

 private:
  ObjectAccess& store_;
  const std::string name_;
  uint32_t part_ = 0;
  uint64_t offset_ = 0;
  std::vector<Packet> pieces_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_SEGMENT_WRITER_H_
