#ifndef BINFLEET_CLIENT_OFFLINE_MEMORY_TASK_H_
#define BINFLEET_CLIENT_OFFLINE_MEMORY_TASK_H_

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "client/book_description.h"
#include "client/local/staged_fills.h"
#include "client/task.h"
#include "core/task_numbers.h"

namespace binfleet {

using FillsByHistogram = std::map<std::string, StagedFills>;
using CommitFills = std::function<absl::StatusOr<Outcome>(const FillsByHistogram&, TaskNumbers)>;

// A task that holds its batches in this process, and gives them to `commit` at its end. The backend
// must last as long as `commit` does.
Task NewMemoryTask(const std::shared_ptr<const BookDescription>& book,
                   const std::optional<TaskKey>& key, Backend& backend, CommitFills commit);

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_OFFLINE_MEMORY_TASK_H_
