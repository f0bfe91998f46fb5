#ifndef BINFLEET_CLIENT_FORMATS_IO_FILE_H_
#define BINFLEET_CLIENT_FORMATS_IO_FILE_H_

#include <sys/types.h>

#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace binfleet {

// Takes a stream of bytes piece by piece. An error ends the stream.
using ByteSink = std::function<absl::Status(absl::string_view)>;

// TMPDIR, or its default.
absl::StatusOr<std::string> TemporaryFolder();

// Tells one state of a file from another, without reading it.
struct FileStamp {
  // Follows links. Nothing if there is no such file.
  static std::optional<FileStamp> Of(const std::string& path);

  bool operator==(const FileStamp&) const = default;

  dev_t device;
  ino_t inode;
  off_t size;
  int64_t modified_seconds;
  int64_t modified_nanoseconds;
};

// A buffered file whose errors name it.
class BufferedFile {
 public:
  static absl::StatusOr<BufferedFile> Open(const std::string& path);
  static absl::StatusOr<BufferedFile> StandardInput();
  // A file with no name, which is gone once it is closed.
  static absl::StatusOr<BufferedFile> Scratch(const std::string& folder);

  // Nothing for a pipe or a terminal, which can be read only once.
  std::optional<uint64_t> Size() const;

  // A path by which this process and its children can open the file, even if it has no name.
  std::string DescriptorPath() const;

  // Returns fewer than `size` bytes only at the end of the file.
  absl::StatusOr<std::string> Read(size_t size);
  // Passes on everything from here to the end.
  absl::Status ReadAll(const ByteSink& sink);
  // Fills `bytes`, and leaves the position as it is. It sees writes only after a Flush.
  absl::Status ReadAt(uint64_t offset, std::span<std::byte> bytes) const;
  absl::Status Write(absl::string_view bytes);
  absl::Status Flush();
  // Counts from where the file stood when it was opened.
  absl::Status Seek(uint64_t offset);

 private:
  friend class PendingFile;
  struct Close {
    void operator()(FILE* stream) const { fclose(stream); }
  };

  // Takes the result of a call such as open(), failed or not.
  static absl::StatusOr<BufferedFile> Adopt(int descriptor, const char* mode,
                                            const std::string& name);
  BufferedFile() = default;

  std::unique_ptr<FILE, Close> stream_;
  std::string name_;
  int64_t origin_ = 0;
};

// An output that takes its name only when it is whole. Until then, `path` stays as it was.
// A link at `path` is followed, and a file that is replaced keeps its mode.
class PendingFile {
 public:
  static absl::StatusOr<std::unique_ptr<PendingFile>> Create(const std::string& path);

  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  const std::string& path() const { return file_.name_; }
  // Where a library that opens files by name can write it.
  const std::string& draft() const { return draft_; }
  // Where it ends up.
  std::string folder() const;

  absl::Status Write(absl::string_view bytes) { return file_.Write(bytes); }
  absl::Status Commit();

 private:
  PendingFile(BufferedFile file, std::string draft, std::string target)
      : file_(std::move(file)), draft_(std::move(draft)), target_(std::move(target)) {}

  absl::Status CopyMode();

  BufferedFile file_;
  std::string draft_;  // Empty once renamed.
  std::string target_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_FORMATS_IO_FILE_H_
