// binfleet's own files are runs of frames: a length, a checksum, and that many bytes. The first
// frame names the format and its version. docs/internals.md has the layouts.
#ifndef BINFLEET_SERVER_STORAGE_FRAME_H_
#define BINFLEET_SERVER_STORAGE_FRAME_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "google/protobuf/message_lite.h"
#include "server/storage/directory.h"

namespace binfleet {

// What comes before `bytes` in their frame.
std::string FrameHeader(std::string_view bytes);

void AppendFrame(const google::protobuf::MessageLite& message, std::string& out);

// The first frame of a file of this kind, such as "journal", in the version that is written today.
std::string FormatFrame(std::string_view kind);

// Takes a frame off the front of `bytes`. Empty if it is cut short or fails its checksum.
std::optional<std::string_view> TakeFrame(std::string_view& bytes);

// Reads a file's frames in turn. One that is cut short or fails its checksum is DATA_LOSS, by name.
class FrameReader {
 public:
  // Reads bytes [offset, end) of a file that outlives it.
  FrameReader(const File& file, uint64_t offset, uint64_t end)
      : file_(file), offset_(offset), end_(end) {}

  // A version that this program does not know is FAILED_PRECONDITION.
  absl::Status ReadFormat(std::string_view kind);
  absl::Status Read(std::string& bytes);
  absl::Status Read(google::protobuf::MessageLite& message);

  uint64_t offset() const { return offset_; }
  bool done() const { return offset_ >= end_; }

  // Says that the file is damaged at the frame that was read last.
  absl::Status Damaged() const;

 private:
  const File& file_;
  uint64_t offset_;
  const uint64_t end_;
  uint64_t frame_ = offset_;
};

// Opens a file that is known to have been written. If it is not there, that is DATA_LOSS.
absl::StatusOr<std::unique_ptr<File>> OpenWritten(Directory& directory, const std::string& name);

// Reads a file of one message.
absl::Status ReadFile(Directory& directory, const std::string& name, std::string_view kind,
                      google::protobuf::MessageLite& message);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORAGE_FRAME_H_
