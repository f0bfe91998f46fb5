#ifndef BINFLEET_CLIENT_REPLAY_FILE_H_
#define BINFLEET_CLIENT_REPLAY_FILE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace binfleet {

// Messages in an unlinked temporary file. They are seldom needed again, so it refuses to grow
// before it would starve the job of disk or memory.
class ReplayFile {
 public:
  // In TMPDIR. If that is not set, in /tmp, or in /var/tmp if only that is on a disk.
  static absl::StatusOr<std::unique_ptr<ReplayFile>> Create();

  ReplayFile(const ReplayFile&) = delete;
  ReplayFile& operator=(const ReplayFile&) = delete;
  ~ReplayFile();

  absl::Status Append(std::string_view message);
  absl::StatusOr<std::string> Read(size_t index) const;

 private:
  struct Extent {
    uint64_t offset;
    size_t size;
    uint64_t checksum;
  };

  ReplayFile(int descriptor, std::string folder, bool in_memory)
      : descriptor_(descriptor), folder_(std::move(folder)), in_memory_(in_memory) {}

  absl::Status Reserve(size_t bytes);

  const int descriptor_;
  const std::string folder_;
  const bool in_memory_;  // The folder is a tmpfs or a ramfs.
  uint64_t size_ = 0;
  std::vector<Extent> extents_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_REPLAY_FILE_H_
