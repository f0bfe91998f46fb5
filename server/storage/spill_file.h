// Disk for data that waits and does not fit in memory. Nothing here survives the process.
#ifndef BINFLEET_SERVER_STORAGE_SPILL_FILE_H_
#define BINFLEET_SERVER_STORAGE_SPILL_FILE_H_

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

namespace binfleet {

// One unnamed file, handed out in pages, so that any number of queues take one descriptor. It is
// made when first needed, and emptied whenever no page is in use. Thread-safe.
class SpillFile {
 public:
  SpillFile(std::string folder, uint64_t byte_limit);
  SpillFile(const SpillFile&) = delete;
  SpillFile& operator=(const SpillFile&) = delete;
  ~SpillFile();

  uint64_t bytes() const ABSL_LOCKS_EXCLUDED(mutex_);  // Of the pages in use.

 private:
  friend class SpillQueue;

  static constexpr uint64_t kPageBytes = 256 << 10;

  // Returns the page's offset.
  absl::StatusOr<uint64_t> Allocate() ABSL_LOCKS_EXCLUDED(mutex_);
  void Free(uint64_t page) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status CheckRoom() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Error(const char* action) const;

  const std::string folder_;
  const uint64_t byte_limit_;
  int descriptor_ = -1;  // Set once, before the first page is handed out.
  mutable absl::Mutex mutex_;
  uint64_t size_ ABSL_GUARDED_BY(mutex_) = 0;
  std::vector<uint64_t> free_pages_ ABSL_GUARDED_BY(mutex_);
};

// A first-in, first-out queue of byte strings in a SpillFile. Not thread-safe.
class SpillQueue {
 public:
  explicit SpillQueue(SpillFile& file) : file_(file) {}
  SpillQueue(const SpillQueue&) = delete;
  SpillQueue& operator=(const SpillQueue&) = delete;
  ~SpillQueue();

  // If the disk or the file's limit has no room, it fails and nothing has changed.
  absl::Status Push(std::string_view bytes);
  // The queue must not be empty. After an error it can only be destroyed.
  absl::StatusOr<std::string> Pop();

  // What Pop would give, which stays in the queue.
  absl::StatusOr<std::string> Front() const;
  bool empty() const { return items_.empty(); }

 private:
  struct Item {
    uint64_t size;
    uint64_t checksum;
  };

  absl::Status Write(std::string_view bytes);

  SpillFile& file_;
  std::deque<uint64_t> pages_;
  std::deque<Item> items_;
  // Counted from the start of the first page.
  uint64_t begin_ = 0;
  uint64_t end_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_STORAGE_SPILL_FILE_H_
