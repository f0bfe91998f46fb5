#ifndef BINFLEET_CLIENT_OFFLINE_OFFLINE_BOOK_H_
#define BINFLEET_CLIENT_OFFLINE_OFFLINE_BOOK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/book.h"
#include "client/formats/snapshot.h"

namespace binfleet {

struct OfflineOptions {
  // Start afresh, and replace whatever the path holds.
  bool force = false;
  // A commit also saves the book if the last save is this old, unless a task had no key.
  absl::Duration save_every = absl::Minutes(10);
};

// A book in this process, for a job that reaches no fleet. It takes the same tasks, and writes a
// snapshot with the same ledger. Thread-safe and cheap to copy. A forked child cannot use it.
class OfflineBook {
 public:
  // Resumes from the snapshot at `path`, if there is one. ALREADY_EXISTS if the path holds anything
  // else, or cells that no key accounts for, which a rerun would count twice.
  static absl::StatusOr<OfflineBook> Open(const std::string& path,
                                          const std::vector<Booking>& histograms,
                                          const OfflineOptions& options = {},
                                          const Watcher& watcher = {});

  // Writes the file, marked as unfinished, if a task has counted since it was last written.
  absl::Status Save(const Watcher& watcher = {}) const;
  // Writes the file, or Saves unless the job has `finished`, and takes no more tasks. Destroying
  // the book writes nothing. If another job has put other work at the path meanwhile, the file is
  // written beside that, and ALREADY_EXISTS names it.
  absl::Status Close(bool finished = true, const Watcher& watcher = {}) const;
  // As WriteSnapshot.
  absl::Status Snapshot(const std::string& path, const Watcher& watcher = {},
                        const FileOptions& options = {}) const;

  // The rest are as in Book, except that each sees all histograms that have been added.
  BookRef ref() const;
  std::vector<Booking> histograms() const;
  absl::StatusOr<std::shared_ptr<const Layout>> FindLayout(const std::string& histogram) const;
  absl::StatusOr<BookSummary> Summarize() const;
  absl::StatusOr<OfflineBook> Add(const std::vector<Booking>& histograms,
                                  uint64_t booker = 0) const;

  Task NewTask(const std::optional<TaskKey>& key = std::nullopt,
               const TaskOptions& options = {}) const;
  absl::StatusOr<bool> IsCounted(const TaskKey& key, const TaskOptions& options = {},
                                 std::span<const std::string> histograms = {}) const;
  absl::StatusOr<std::vector<TaskKey>> ListTasks(bool complete_only = false) const;
  absl::StatusOr<std::vector<LedgerEntry>> ListEntries() const;

  absl::StatusOr<Histogram> ReadSum(const Terms& terms) const;
  absl::Status StreamSum(const Terms& terms, ReadSink& sink) const;
  absl::StatusOr<Spec> ReadSpec(const Terms& terms) const;
  absl::StatusOr<std::vector<std::pair<std::string, Histogram>>> ReadAll() const;
  absl::StatusOr<double> PoissonNll(const Terms& observed, const Terms& expected,
                                    bool flow = false) const;

 private:
  class State;

  explicit OfflineBook(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_OFFLINE_OFFLINE_BOOK_H_
