#ifndef BINFLEET_CORE_TASK_KEY_H_
#define BINFLEET_CORE_TASK_KEY_H_

#include <cstdint>
#include <optional>
#include <string>

namespace binfleet {

// Entries [start, stop) of the input that a task is named after.
struct EntryRange {
  uint64_t start = 0;
  uint64_t stop = 0;

  auto operator<=>(const EntryRange&) const = default;
};

// What makes two attempts the same task. A key with no range covers all entries of its name.
struct TaskKey {
  std::string name;
  std::optional<EntryRange> range;

  bool operator==(const TaskKey&) const = default;
};

// How the ledger treats a task whose key has counted. binfleet.v1.TaskOptions has the details.
struct TaskOptions {
  // Keep what counted first if the contents differ, and let IsCounted ignore the fingerprint.
  bool allow_changes = false;
  // Of the code and settings that make the contents. The client library replaces 0 by a hash of the
  // running program.
  uint64_t fingerprint = 0;
  // If not 0, a repeat with the same run is a retry, and is not compared.
  uint32_t run = 0;
  // For a key that is made from a file's contents: a hash of the file's path.
  uint64_t location = 0;
  // The task fills only some histograms of its key on purpose.
  bool partial = false;
  // The name of this input in ledgers of format 1.
  std::string former_name;
  // If not 0, the code adds whatever histograms it fills, and gives this number when it does. The
  // task then counts for those that the same code adds later.
  uint64_t booker = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_TASK_KEY_H_
