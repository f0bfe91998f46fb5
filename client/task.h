#ifndef BINFLEET_CLIENT_TASK_H_
#define BINFLEET_CLIENT_TASK_H_

#include <cstddef>
#include <cstdint>
#include <future>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/task_enums.h"
#include "core/batch.h"
#include "core/fill.h"
#include "core/label.h"
#include "core/ledger_entry.h"
#include "core/task_key.h"
#include "core/task_numbers.h"

namespace binfleet {

class Backend;
class Connection;
class TaskSink;
struct BookDescription;

// Fills to the histograms of one book that count together, once, or not at all. Destroying a task
// before Commit abandons it. One thread at a time may use it. Book::NewTask makes it.
class Task {
 public:
  Task(const std::shared_ptr<Connection>& connection,
       const std::shared_ptr<const BookDescription>& book, const std::optional<TaskKey>& key,
       const TaskOptions& options, Restore restore = Restore::kNone);
  // A task for another sink than a fleet. See ClientOptions::coalesce_bytes.
  Task(std::unique_ptr<TaskSink> sink, std::shared_ptr<const BookDescription> book,
       const std::optional<TaskKey>& key, size_t coalesce_bytes);
  Task(Task&&) noexcept;
  Task& operator=(Task&&) noexcept;
  ~Task();

  // Bins the rows here, and sends them in their smallest form, now or later. A fill that is wrong
  // changes nothing, and the task goes on; after any other error the task can only fail.
  // Columns on a GPU need that GPU's `backend`, which must outlive the task.
  absl::Status Add(const std::string& histogram, const Fill& fill, Backend* backend = nullptr);

  // Keeps numbers, such as a cutflow, in the task's ledger entry, so the task needs a key. A name
  // comes once in a task. Numbers that are refused change nothing.
  absl::Status AddNumbers(std::span<const NamedNumber> numbers);

  // These four add what was summed elsewhere, such as in a snapshot.
  //
  // Creates the labels of blocks, in this order, and returns the blocks' numbers in this task.
  absl::StatusOr<std::vector<uint64_t>> AddBlocks(const std::string& histogram,
                                                  std::span<const BlockLabels> blocks);
  // Cells are numbered by those, or from block 0 if no axis grows. Empty ones are not sent.
  // `weighted` says that they were summed from rows with weights.
  absl::Status AddCells(const std::string& histogram, const Sums& cells, bool weighted = false);
  // Puts the keys of the tasks that made the cells into the ledger. If one of them is there
  // already, or overlaps one that is, the commit is refused with INVALID_ARGUMENT and names it.
  absl::Status AddKeys(std::span<const TaskKey> keys);
  // The same with whole entries, so that repeats of those tasks can be compared.
  absl::Status AddEntries(std::span<const LedgerEntry> entries);

  // Ends the task. OK means that it counts, in every read that begins from now on. ALREADY_EXISTS
  // means that its key has counted with other contents.
  absl::StatusOr<Outcome> Commit();
  // Commits in a thread of its own, which also calls ClientOptions::interrupted. Reads are sure to
  // see the task only once the future is ready. Destroying the future waits for the commit, so the
  // futures that the caller keeps bound the pending commits.
  [[nodiscard]] std::future<absl::StatusOr<Outcome>> CommitAsync() &&;

  // The size of the messages so far, without repeats.
  uint64_t bytes_sent() const;
  // The memory of the sums and messages that it holds until it has committed.
  uint64_t memory_bytes() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_TASK_H_
