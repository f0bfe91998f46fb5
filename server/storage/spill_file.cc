#include "server/storage/spill_file.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "core/bytes.h"
#include "core/check.h"
#include "core/status.h"

namespace binfleet {

SpillFile::SpillFile(std::string folder, uint64_t byte_limit)
    : folder_(std::move(folder)), byte_limit_(byte_limit) {}

SpillFile::~SpillFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

uint64_t SpillFile::bytes() const {
  const absl::MutexLock lock(&mutex_);
  return size_ - free_pages_.size() * kPageBytes;
}

absl::Status SpillFile::Error(const char* action) const {
  return absl::UnavailableError(absl::StrCat("cannot ", action, " the spill file in ", folder_,
                                             ": ", std::generic_category().message(errno)));
}

absl::Status SpillFile::CheckRoom() {
  const uint64_t used = size_ - free_pages_.size() * kPageBytes;
  if (used + kPageBytes > byte_limit_) {
    return absl::UnavailableError("the spill file has reached the coordinator's --spill-limit of " +
                                  FormatBytes(byte_limit_));
  }
  if (descriptor_ < 0) {
    // O_TMPFILE would do this in one step, but not on network file systems.
    std::string path = folder_ + "/binfleet-spill-XXXXXX";
    descriptor_ = mkostemp(path.data(), O_CLOEXEC);
    if (descriptor_ < 0) return Error("make");
    unlink(path.c_str());
  }
  struct statvfs disk = {};
  if (fstatvfs(descriptor_, &disk) != 0) return Error("measure");
  // The log may be on the same disk, and a task that finds no room there is refused.
  constexpr uint64_t kSpareBytes = uint64_t{64} << 20;
  if (uint64_t{disk.f_bavail} * disk.f_frsize < used + kSpareBytes) {
    return absl::UnavailableError("the spill file has taken half of the free disk in " + folder_);
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> SpillFile::Allocate() {
  const absl::MutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(CheckRoom());
  if (free_pages_.empty()) return std::exchange(size_, size_ + kPageBytes);
  const uint64_t page = free_pages_.back();
  free_pages_.pop_back();
  return page;
}

void SpillFile::Free(uint64_t page) {
  // Where the file system cannot punch holes, the disk comes back once no page is in use.
  fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(page),
            kPageBytes);
  const absl::MutexLock lock(&mutex_);
  free_pages_.push_back(page);
  if (free_pages_.size() * kPageBytes == size_ && ftruncate(descriptor_, 0) == 0) {
    free_pages_ = {};
    size_ = 0;
  }
}

SpillQueue::~SpillQueue() {
  for (const uint64_t page : pages_) file_.Free(page);
}

absl::Status SpillQueue::Push(std::string_view bytes) {
  const size_t pages = pages_.size();
  if (absl::Status status = Write(bytes); !status.ok()) {
    for (; pages_.size() > pages; pages_.pop_back()) file_.Free(pages_.back());
    return status;
  }
  end_ += bytes.size();
  items_.push_back({bytes.size(), XXH3_64bits(bytes.data(), bytes.size())});
  return absl::OkStatus();
}

absl::Status SpillQueue::Write(std::string_view bytes) {
  constexpr uint64_t kPage = SpillFile::kPageBytes;
  for (uint64_t at = end_; !bytes.empty();) {
    if (at / kPage == pages_.size()) {
      BF_ASSIGN_OR_RETURN(const uint64_t page, file_.Allocate());
      pages_.push_back(page);
    }
    const ssize_t written =
        pwrite(file_.descriptor_, bytes.data(), std::min(bytes.size(), kPage - at % kPage),
               static_cast<off_t>(pages_[at / kPage] + at % kPage));
    if (written <= 0) return file_.Error("write");
    bytes.remove_prefix(written);
    at += written;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> SpillQueue::Front() const {
  constexpr uint64_t kPage = SpillFile::kPageBytes;
  BF_CHECK(!empty());
  std::string bytes(items_.front().size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const uint64_t offset = (begin_ + done) % kPage;
    const ssize_t count =
        pread(file_.descriptor_, &bytes[done], std::min(bytes.size() - done, kPage - offset),
              static_cast<off_t>(pages_[(begin_ + done) / kPage] + offset));
    if (count <= 0) return file_.Error("read");
    done += count;
  }
  if (XXH3_64bits(bytes.data(), bytes.size()) != items_.front().checksum) {
    return absl::UnavailableError("the spill file in " + file_.folder_ + " has failed a checksum");
  }
  return bytes;
}

absl::StatusOr<std::string> SpillQueue::Pop() {
  constexpr uint64_t kPage = SpillFile::kPageBytes;
  BF_ASSIGN_OR_RETURN(std::string bytes, Front());
  items_.pop_front();
  for (begin_ += bytes.size(); begin_ >= kPage; begin_ -= kPage) {
    file_.Free(pages_.front());
    pages_.pop_front();
    end_ -= kPage;
  }
  return bytes;
}

}  // namespace binfleet
