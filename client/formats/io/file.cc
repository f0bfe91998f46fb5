#include "client/formats/io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "core/status.h"

namespace binfleet {
namespace {

constexpr size_t kPieceBytes = size_t{256} << 10;

absl::Status LastError(const std::string& name) { return absl::ErrnoToStatus(errno, name); }

}  // namespace

absl::StatusOr<std::string> TemporaryFolder() {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  if (error) return absl::ErrnoToStatus(error.value(), "the temporary folder (TMPDIR)");
  return folder.string();
}

std::optional<FileStamp> FileStamp::Of(const std::string& path) {
  struct stat facts = {};
  if (stat(path.c_str(), &facts) != 0) return std::nullopt;
  return FileStamp{facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtim.tv_sec,
                   facts.st_mtim.tv_nsec};
}

absl::StatusOr<BufferedFile> BufferedFile::Adopt(int descriptor, const char* mode,
                                                 const std::string& name) {
  if (descriptor < 0) return LastError(name);
  BufferedFile file;
  file.stream_.reset(fdopen(descriptor, mode));
  if (file.stream_ == nullptr) {
    absl::Status error = LastError(name);
    close(descriptor);
    return error;
  }
  file.name_ = name;
  file.origin_ = lseek(descriptor, 0, SEEK_CUR);
  return file;
}

absl::StatusOr<BufferedFile> BufferedFile::Open(const std::string& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return absl::ErrnoToStatus(EISDIR, path);
  }
  return Adopt(open(path.c_str(), O_RDONLY | O_CLOEXEC), "r", path);
}

absl::StatusOr<BufferedFile> BufferedFile::StandardInput() {
  return Adopt(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "r", "stdin");
}

absl::StatusOr<BufferedFile> BufferedFile::Scratch(const std::string& folder) {
  const std::string name = "a scratch file in " + folder;
  std::string path = folder + "/.binfleet-XXXXXX";
  BF_ASSIGN_OR_RETURN(BufferedFile file, Adopt(mkostemp(path.data(), O_CLOEXEC), "w+", name));
  if (unlink(path.c_str()) != 0) return LastError(name);
  return file;
}

std::optional<uint64_t> BufferedFile::Size() const {
  struct stat facts = {};
  if (fstat(fileno(stream_.get()), &facts) != 0 || !S_ISREG(facts.st_mode)) return std::nullopt;
  return facts.st_size - origin_;
}

std::string BufferedFile::DescriptorPath() const {
  return absl::StrCat("/proc/", getpid(), "/fd/", fileno(stream_.get()));
}

absl::StatusOr<std::string> BufferedFile::Read(size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(fread(bytes.data(), 1, size, stream_.get()));
  if (ferror(stream_.get()) != 0) return LastError(name_);
  return bytes;
}

absl::Status BufferedFile::ReadAll(const ByteSink& sink) {
  while (feof(stream_.get()) == 0) {
    BF_ASSIGN_OR_RETURN(const std::string piece, Read(kPieceBytes));
    BF_RETURN_IF_ERROR(sink(piece));
  }
  return absl::OkStatus();
}

absl::Status BufferedFile::ReadAt(uint64_t offset, std::span<std::byte> bytes) const {
  const ssize_t count = pread(fileno(stream_.get()), bytes.data(), bytes.size(), origin_ + offset);
  if (count < 0) return LastError(name_);
  return count == std::ssize(bytes) ? absl::OkStatus()
                                    : absl::DataLossError(name_ + " is cut short");
}

absl::Status BufferedFile::Write(absl::string_view bytes) {
  if (fwrite(bytes.data(), 1, bytes.size(), stream_.get()) != bytes.size()) return LastError(name_);
  return absl::OkStatus();
}

absl::Status BufferedFile::Flush() {
  return fflush(stream_.get()) == 0 ? absl::OkStatus() : LastError(name_);
}

absl::Status BufferedFile::Seek(uint64_t offset) {
  if (fseeko(stream_.get(), origin_ + offset, SEEK_SET) != 0) return LastError(name_);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<PendingFile>> PendingFile::Create(const std::string& path) {
  std::string target = path;
  mode_t mode = 0666;
  if (struct stat old = {}; stat(path.c_str(), &old) == 0) {
    if (!S_ISREG(old.st_mode)) return Invalid(path, " exists, and is not a file");
    std::error_code error;
    target = std::filesystem::canonical(path, error);
    if (error) return absl::ErrnoToStatus(error.value(), path);
    mode = S_IRUSR | S_IWUSR;  // Until CopyMode.
  }
  // Not mkstemp, whose files only their owner may read.
  std::string draft = absl::StrCat(target, ".", absl::Hex(std::random_device()()), ".part");
  const int descriptor = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  BF_ASSIGN_OR_RETURN(BufferedFile file, BufferedFile::Adopt(descriptor, "w", path));
  return std::unique_ptr<PendingFile>(
      new PendingFile(std::move(file), std::move(draft), std::move(target)));
}

PendingFile::~PendingFile() {
  if (!draft_.empty()) unlink(draft_.c_str());
}

std::string PendingFile::folder() const {
  return std::filesystem::path(target_).replace_filename(".");
}

absl::Status PendingFile::CopyMode() {
  struct stat old = {};
  if (stat(target_.c_str(), &old) != 0) return absl::OkStatus();
  const int descriptor = fileno(file_.stream_.get());
  mode_t mode = old.st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
  // If the old group cannot be kept, the new one gets no more than everybody else.
  if (fchown(descriptor, -1, old.st_gid) != 0) mode &= ~S_IRWXG | (mode & S_IRWXO) << 3;
  // File systems without modes refuse, and give every file the same one.
  if (fchmod(descriptor, mode) == 0 || errno == EPERM || errno == ENOTSUP) return absl::OkStatus();
  return LastError(file_.name_);
}

absl::Status PendingFile::Commit() {
  BF_RETURN_IF_ERROR(CopyMode());
  FILE* stream = file_.stream_.get();
  if (fflush(stream) != 0 || fsync(fileno(stream)) != 0 ||
      rename(draft_.c_str(), target_.c_str()) != 0) {
    return LastError(file_.name_);
  }
  draft_.clear();
  // So that the new name outlasts a power cut. Some network file systems refuse, and need none.
  if (const int parent = open(folder().c_str(), O_RDONLY | O_CLOEXEC); parent >= 0) {
    fsync(parent);
    close(parent);
  }
  return absl::OkStatus();
}

}  // namespace binfleet
