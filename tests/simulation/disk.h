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
  // A view for one process. `before` is asked ahead of each change or sync, and its error stops
  // that.
  std::unique_ptr<Directory> Mount(std::function<absl::Status()> before);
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
