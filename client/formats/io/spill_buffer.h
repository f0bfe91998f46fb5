#ifndef BINFLEET_CLIENT_FORMATS_IO_SPILL_BUFFER_H_
#define BINFLEET_CLIENT_FORMATS_IO_SPILL_BUFFER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "client/formats/io/file.h"

namespace binfleet {

// Bytes that are put aside for later: in memory while they are few, and then in a scratch file.
class SpillBuffer {
 public:
  explicit SpillBuffer(std::string folder) : folder_(std::move(folder)) {}

  uint64_t size() const { return written_ + tail_.size(); }

  absl::Status Append(std::span<const std::byte> bytes);
  absl::Status Read(uint64_t offset, std::span<std::byte> bytes) const;

 private:
  std::string folder_;
  std::optional<BufferedFile> file_;
  uint64_t written_ = 0;
  std::string tail_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_IO_SPILL_BUFFER_H_
