#include "server/storage/directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <utility>

#include "core/status.h"

namespace binfleet {
namespace {

namespace fs = std::filesystem;

// Takes the result of a system call.
absl::Status Check(int64_t result, const char* action, const std::string& path) {
  if (result >= 0) return absl::OkStatus();
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", action, " ", path));
}

class PosixFile final : public File {
 public:
  static absl::StatusOr<std::unique_ptr<PosixFile>> Open(std::string path, int flags) {
    const int descriptor = open(path.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR);
    BF_RETURN_IF_ERROR(Check(descriptor, "open", path));
    return std::unique_ptr<PosixFile>(new PosixFile(std::move(path), descriptor));
  }

  PosixFile(const PosixFile&) = delete;
  PosixFile& operator=(const PosixFile&) = delete;
  ~PosixFile() override { close(descriptor_); }

  const std::string& path() const override { return path_; }

  absl::StatusOr<uint64_t> Size() const override {
    struct stat facts {};
    BF_RETURN_IF_ERROR(Check(fstat(descriptor_, &facts), "look at", path_));
    return facts.st_size;
  }

  absl::StatusOr<size_t> Read(uint64_t offset, std::span<char> out) const override {
    size_t done = 0;
    for (ssize_t count = 1; count > 0 && done < out.size(); done += count) {
      count = pread(descriptor_, &out[done], out.size() - done, static_cast<off_t>(offset + done));
      BF_RETURN_IF_ERROR(Check(count, "read", path_));
    }
    return done;
  }

  absl::Status Write(uint64_t offset, std::string_view bytes) override {
    while (!bytes.empty()) {
      const ssize_t count =
          pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
      BF_RETURN_IF_ERROR(Check(count, "write", path_));
      bytes.remove_prefix(count);
      offset += count;
    }
    return absl::OkStatus();
  }

  absl::Status Allocate(uint64_t offset, uint64_t count) override {
    errno = posix_fallocate(descriptor_, static_cast<off_t>(offset), static_cast<off_t>(count));
    return Check(-errno, "grow", path_);
  }

  absl::Status Truncate(uint64_t size) override {
    return Check(ftruncate(descriptor_, static_cast<off_t>(size)), "truncate", path_);
  }

  absl::Status Sync() override { return Check(fdatasync(descriptor_), "sync", path_); }

  absl::Status LockWithFlock() { return CheckLock(flock(descriptor_, LOCK_EX | LOCK_NB)); }

  absl::Status LockWithFcntl() {
    const struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    return CheckLock(fcntl(descriptor_, F_SETLK, &whole));
  }

 private:
  absl::Status CheckLock(int result) const {
    if (result == 0 || (errno != EWOULDBLOCK && errno != EACCES)) {
      return Check(result, "lock", path_);
    }
    return absl::AlreadyExistsError(
        absl::StrCat("another process is using the data directory: it has locked ", path_,
                     "; stop it, or give another --data-dir"));
  }

  PosixFile(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  const std::string path_;
  const int descriptor_;
};

absl::Status SyncDirectory(const std::string& path) {
  BF_ASSIGN_OR_RETURN(const auto directory, PosixFile::Open(path, O_RDONLY | O_DIRECTORY));
  return directory->Sync();
}

// With no slash at its end.
fs::path FullPath(const std::string& path) { return (fs::absolute(path) / "").parent_path(); }

absl::Status MakeDirectories(const fs::path& path) {
  if (access(path.c_str(), F_OK) == 0) return absl::OkStatus();
  BF_RETURN_IF_ERROR(MakeDirectories(path.parent_path()));
  if (const int result = mkdir(path.c_str(), S_IRWXU); result < 0 && errno != EEXIST) {
    return Check(result, "make the directory", path);
  }
  return SyncDirectory(path.parent_path());
}

// GPFS keeps flock to one node, and fcntl's lock holds on all. But that one belongs to the whole
// process, and ends when any descriptor of its file is closed. So it has a file of its own, which
// only the holder of the flock opens. On one file the two would also collide, where a network file
// system makes the first of the second.
struct DirectoryLock {
  static absl::StatusOr<DirectoryLock> Take(const fs::path& directory) {
    DirectoryLock lock;
    BF_ASSIGN_OR_RETURN(lock.on_node, PosixFile::Open(directory / "lock", O_RDWR | O_CREAT));
    BF_RETURN_IF_ERROR(lock.on_node->LockWithFlock());
    BF_ASSIGN_OR_RETURN(lock.on_cluster,
                        PosixFile::Open(directory / "lock.fcntl", O_RDWR | O_CREAT));
    BF_RETURN_IF_ERROR(lock.on_cluster->LockWithFcntl());
    return lock;
  }

  std::unique_ptr<PosixFile> on_node;  // First, so that it is released last.
  std::unique_ptr<PosixFile> on_cluster;
};

class PosixDirectory final : public Directory {
 public:
  PosixDirectory(std::string path, DirectoryLock lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  const std::string& path() const override { return path_; }

  absl::StatusOr<std::vector<std::string>> List() const override {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry(path_, error), end; entry != end; entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error) return absl::ErrnoToStatus(error.value(), "cannot list " + path_);
    return names;
  }

  absl::StatusOr<std::unique_ptr<File>> Open(const std::string& name, Mode mode) override {
    return PosixFile::Open(PathOf(name), O_RDWR | (mode == Mode::kCreate ? O_CREAT : 0));
  }

  absl::Status Remove(const std::string& name) override {
    const std::string path = PathOf(name);
    const absl::Status status = Check(unlink(path.c_str()), "remove", path);
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  }

  absl::Status Sync() override { return SyncDirectory(path_); }

  absl::StatusOr<uint64_t> FreeBytes() const override {
    struct statvfs facts {};
    BF_RETURN_IF_ERROR(Check(statvfs(path_.c_str(), &facts), "look at", path_));
    return uint64_t{facts.f_bavail} * facts.f_frsize;
  }

 private:
  const std::string path_;
  const DirectoryLock lock_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Directory>> OpenDirectory(const std::string& path) {
  const fs::path full = FullPath(path);
  BF_RETURN_IF_ERROR(MakeDirectories(full));
  BF_ASSIGN_OR_RETURN(DirectoryLock lock, DirectoryLock::Take(full));
  auto directory = std::make_unique<PosixDirectory>(full, std::move(lock));
  // A process that was killed may have left names that can be seen, but would not survive.
  BF_RETURN_IF_ERROR(directory->Sync());
  return directory;
}

absl::StatusOr<std::unique_ptr<Directory>> OpenSharedDirectory(const std::string& path) {
  const fs::path full = FullPath(path);
  BF_RETURN_IF_ERROR(MakeDirectories(full));
  return std::make_unique<PosixDirectory>(full, DirectoryLock());
}

}  // namespace binfleet
