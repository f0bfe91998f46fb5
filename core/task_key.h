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

}  // namespace binfleet

#endif  // BINFLEET_CORE_TASK_KEY_H_
