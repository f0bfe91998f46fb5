#ifndef BINFLEET_CLIENT_FORMATS_IO_TEXT_STREAM_H_
#define BINFLEET_CLIENT_FORMATS_IO_TEXT_STREAM_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/formats/io/file.h"

struct z_stream_s;

namespace binfleet {

// One pass over the rest of a file, which is unpacked on the way if it is gzip.
class TextStream {
 public:
  // `start` is what has been read of the file already, and holds at least its magic.
  TextStream(BufferedFile& file, std::string name, std::string start);

  // Returns fewer than `size` bytes only at the end. A gzip stream that is cut short, damaged or
  // followed by something else is an error.
  absl::StatusOr<std::string> Read(size_t size);
  absl::Status ReadAll(const ByteSink& sink);

  // Of the file, as it is stored.
  uint64_t bytes_read() const { return bytes_read_; }

 private:
  struct EndInflate {
    void operator()(z_stream_s* stream) const;
  };

  absl::StatusOr<size_t> Inflate(char* output, size_t size);

  BufferedFile& file_;
  const std::string name_;
  std::string piece_;
  absl::string_view unread_;  // Of `piece_`.
  uint64_t bytes_read_;
  std::unique_ptr<z_stream_s, EndInflate> gzip_;
  bool in_member_ = false;  // A gzip file is a series of members.
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_IO_TEXT_STREAM_H_
