// What a ledger records of a task.
#ifndef BINFLEET_CORE_LEDGER_ENTRY_H_
#define BINFLEET_CORE_LEDGER_ENTRY_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/label.h"
#include "core/task_key.h"
#include "core/task_numbers.h"

namespace binfleet {

// A histogram that a task filled.
struct FilledHistogram {
  std::string name;
  // For each growing axis, the task's labels in sorted order; none if there were too many to list.
  std::vector<std::vector<Label>> labels;

  auto operator<=>(const FilledHistogram&) const = default;
};

// Sorted by name. Most tasks of a book fill the same few sets, so entries share them.
using FilledHistograms = std::vector<std::shared_ptr<const FilledHistogram>>;

// The histograms that a task had the chance to fill. One that is added or reset later is not among
// them, so the task has yet to count for it.
struct TaskScope {
  bool Lists(const std::string& name) const { return std::ranges::binary_search(histograms, name); }

  std::vector<std::string> histograms;  // Sorted.
  uint64_t booker = 0;  // If not 0, also those that this booker adds. Only a fleet keeps it.

  auto operator<=>(const TaskScope&) const = default;
};

struct TaskContents {
  FilledHistograms histograms;
  std::string summary;       // Opaque outside core/task_summary.cc.
  uint64_t fingerprint = 0;  // Of the code; 0 if the client gave none.
  uint32_t run = 0;          // See TaskOptions::run. Files do not keep it.
  TaskNumbers numbers;
  FilledHistograms left_empty;  // Filled with no rows, or to no effect. They have no labels.
};

// A key has several entries if later tasks added other histograms or numbers under it.
struct LedgerEntry {
  TaskKey key;
  // None for sources, and for tasks from format 1, whose repeats cannot be compared.
  std::optional<TaskContents> contents;
  uint64_t location = 0;  // See TaskOptions::location.
  // The key names a file or a book whose cells were added, and not a task. Lists of tasks omit it.
  bool source = false;
  // Null stands for all that the book or file was made with. A source has one if it stands for
  // cells that no contents describe.
  std::shared_ptr<const TaskScope> scope = nullptr;
};

}  // namespace binfleet

#endif  // BINFLEET_CORE_LEDGER_ENTRY_H_
