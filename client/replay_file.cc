#include "client/replay_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>

#include "core/bytes.h"
#include "core/stable_hash.h"
#include "core/status.h"
#include "kernels/host.h"

namespace binfleet {
namespace {

// Of all files in memory-backed folders. They count against the job's memory limit.
std::atomic<uint64_t> bytes_in_memory = 0;

bool IsInMemory(const std::string& folder) {
  struct statfs system = {};
  return statfs(folder.c_str(), &system) == 0 &&
         (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

std::string ChooseFolder() {
  const char* given = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
  if (given != nullptr && *given != '\0') return given;
  const bool usable = access("/tmp", W_OK) == 0 && !IsInMemory("/tmp");
  return !usable && access("/var/tmp", W_OK) == 0 && !IsInMemory("/var/tmp") ? "/var/tmp" : "/tmp";
}

absl::Status FromErrno(const char* action, const std::string& folder) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", action, " a file in ", folder));
}

}  // namespace

absl::StatusOr<std::unique_ptr<ReplayFile>> ReplayFile::Create() {
  const std::string folder = ChooseFolder();
  // O_TMPFILE would do this in one step, but not on network file systems.
  std::string path = folder + "/binfleet-task-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor < 0) return FromErrno("make", folder);
  unlink(path.c_str());
  return std::unique_ptr<ReplayFile>(new ReplayFile(descriptor, folder, IsInMemory(folder)));
}

ReplayFile::~ReplayFile() {
  close(descriptor_);
  if (in_memory_) bytes_in_memory -= size_;
}

absl::Status ReplayFile::Reserve(size_t bytes) {
  size_ += bytes;
  if (in_memory_) {
    const uint64_t limit = UsableMemoryBytes() / 8;
    if ((bytes_in_memory += bytes) > limit) {
      return absl::ResourceExhaustedError(
          absl::StrCat(folder_, " is in memory, of which tasks may take ", FormatBytes(limit)));
    }
  }
  // A write past this limit would end the process with SIGXFSZ.
  if (rlimit limit = {}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && size_ > limit.rlim_cur) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a file in ", folder_, " would pass the size limit (ulimit -f)"));
  }
  // Some file systems report no size at all.
  if (struct statfs disk = {};
      fstatfs(descriptor_, &disk) == 0 && disk.f_blocks > 0 &&
      disk.f_bavail * static_cast<uint64_t>(disk.f_frsize) < size_ + bytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("it would take over half of the free space in ", folder_));
  }
  return absl::OkStatus();
}

absl::Status ReplayFile::Append(std::string_view message) {
  const Extent extent = {size_, message.size(), StableHash(message)};
  BF_RETURN_IF_ERROR(Reserve(message.size()));
  for (size_t done = 0; done < extent.size;) {
    const ssize_t count = pwrite(descriptor_, &message[done], extent.size - done,
                                 static_cast<off_t>(extent.offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return FromErrno("write", folder_);
    done += count;
  }
  extents_.push_back(extent);
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReplayFile::Read(size_t index) const {
  const Extent& extent = extents_[index];
  std::string message(extent.size, '\0');
  for (size_t done = 0; done < extent.size;) {
    const ssize_t count = pread(descriptor_, &message[done], extent.size - done,
                                static_cast<off_t>(extent.offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return FromErrno("read", folder_);
    if (count == 0) break;
    done += count;
  }
  // The file is never synced, so a write may have failed without an error.
  if (StableHash(message) != extent.checksum) {
    return absl::DataLossError(absl::StrCat("its file in ", folder_, " is damaged"));
  }
  return message;
}

}  // namespace binfleet
