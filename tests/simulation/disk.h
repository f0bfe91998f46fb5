#ifndef BINFLEET_TESTS_SIMULATION_DISK_H_
#define BINFLEET_TESTS_SIMULATION_DISK_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/storage/directory.h"
#include "tests/simulation/world.h"

namespace binfleet {

// A folder in memory, which loses some of what has not been synced when the power is cut. Unlike
// those of tests/disk, it keeps no history, and so suits long runs.
class SimulatedDisk {
 public:
  using Hook = std::function<absl::Status()>;

  // A view for one process. `before` is asked ahead of each change or sync, and `before_sync` too
  // ahead of a sync. An error stops that. The number of writes may depend on the time of day, so
  // only the second may throw dice.
  std::unique_ptr<Directory> Mount(
      Hook before, Hook before_sync = [] { return absl::OkStatus(); });
  void CutPower(World& world);
  size_t file_count() const { return files_.size(); }

 private:
  struct Undo {
    uint64_t size;
    uint64_t offset;
    std::string bytes;
  };
  struct Contents {
    void Remember(uint64_t offset, uint64_t count);

    std::string bytes;
    std::vector<Undo> unsynced;
    bool named = false;  // Its name has been synced.
  };
  class MountedFile;
  class MountedDirectory;

  std::map<std::string, std::shared_ptr<Contents>> files_;
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_SIMULATION_DISK_H_
