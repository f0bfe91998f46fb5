// Data directories in memory that know what has been synced, so that a test can cut their power.
#ifndef BINFLEET_TESTS_DISK_MEMORY_DISKS_H_
#define BINFLEET_TESTS_DISK_MEMORY_DISKS_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <vector>

#include "server/storage/directory.h"

namespace binfleet {

// The files of a directory, by name.
using Files = std::map<std::string, std::string>;

// What a power cut does to all that has not been synced.
enum class Fate : uint8_t {
  kDropped,
  kKept,
  kMixed,  // Any part of it is lost: names, sizes, whole writes, sectors and pieces of those.
};

// One directory as the kernel has it, and as the disk does. Copies share their bytes.
class DiskState {
 public:
  explicit DiskState(const Files& synced = {});

  Files Visible() const;
  Files AfterPowerCut(Fate fate, std::mt19937& random) const;

 private:
  friend class MemoryDisks;
  using Bytes = std::shared_ptr<const std::string>;
  using Names = std::map<std::string, size_t>;  // Of the inodes.

  struct Write {
    void ApplyTo(std::string& file) const;
    void TearInto(std::string& file, double share, std::mt19937& random) const;

    uint64_t offset;
    Bytes bytes;             // With none, the file's size becomes `offset`.
    bool forgotten = false;  // Its sync failed, and Linux does not try again.
  };
  struct Inode {
    uint64_t taken() const { return std::max<uint64_t>(visible->size(), allocated); }

    Bytes synced;
    Bytes visible;
    std::vector<Write> unsynced;
    uint64_t allocated = 0;  // This only takes room. Nothing reads the zeros, so they are not kept.
  };
  struct Naming {
    void ApplyTo(Names& names) const;

    size_t inode;
    std::string from;  // Empty for a creation.
    std::string to;    // Empty for a removal.
  };

  void SyncNames();
  uint64_t TakenBytes() const;
  uint64_t FreeBytes() const;

  uint64_t capacity_ = uint64_t{1} << 40;
  std::vector<Inode> inodes_;
  Names synced_;
  Names visible_;
  std::vector<Naming> unsynced_;
};

// All the disks just before one call, which is what `kill -9` would leave then.
struct Moment {
  std::vector<DiskState> AfterPowerCut(Fate fate, uint32_t seed) const;

  std::string call;
  std::vector<DiskState> disks;
};

// Directories on one power supply. It keeps the moment before each sync. Thread-safe.
class MemoryDisks {
 public:
  // Syncs their names, as OpenDirectory does.
  explicit MemoryDisks(std::vector<DiskState> disks);
  ~MemoryDisks();

  Directory& directory(size_t disk);
  // The same directory, for an owner such as a store.
  std::unique_ptr<Directory> NewDirectory(size_t disk);

  Moment Now() const;
  std::vector<Moment> moments() const;
  size_t syncs() const;  // The index of the next moment.

  // Lets `after` calls that change the disk pass, and then fails `count` with this errno. A write
  // that fails leaves its first half.
  void Fail(size_t disk, int error, uint64_t after = 0, uint64_t count = UINT64_MAX);
  void Mend() { Fail(0, 0, 0, 0); }
  uint64_t failures() const;
  // Files that would grow by more than this, and what is freed later, get ENOSPC.
  void SetFreeBytes(size_t disk, uint64_t bytes);

 private:
  class MemoryFile;
  class MemoryDirectory;

  struct Fault {
    size_t disk = 0;
    int error = 0;
    uint64_t after = 0;
    uint64_t count = 0;
  };

  // These need the lock.
  absl::Status Attempt(size_t disk, const std::string& call);
  absl::Status AttemptSync(size_t disk, const std::string& path);

  std::vector<std::unique_ptr<MemoryDirectory>> directories_;
  mutable std::mutex mutex_;  // Guards the rest.
  std::vector<DiskState> disks_;
  std::vector<Moment> moments_;
  Fault fault_;
  uint64_t failures_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_DISK_MEMORY_DISKS_H_
