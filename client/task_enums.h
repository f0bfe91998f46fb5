// What a Task shares with the Upload that sends it.
#ifndef BINFLEET_CLIENT_TASK_ENUMS_H_
#define BINFLEET_CLIENT_TASK_ENUMS_H_

#include <cstdint>

namespace binfleet {

enum class Outcome : uint8_t {
  kCounted,
  kDuplicate,  // The key had counted already, and no cell has changed.
};

// The numbers are those of binfleet.v1.Task.Restore.
enum class Restore : uint8_t { kNone = 0, kPart = 1, kLast = 2 };

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_TASK_ENUMS_H_
