#ifndef BINFLEET_CLIENT_OFFLINE_MEMORY_BOOK_H_
#define BINFLEET_CLIENT_OFFLINE_MEMORY_BOOK_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "client/book.h"
#include "client/book_description.h"
#include "client/local/local_histogram.h"
#include "client/offline/memory_task.h"
#include "core/booked_histogram.h"
#include "core/ledger.h"
#include "core/repeat_policy.h"

namespace binfleet {

// The histograms and the ledger of a book in this process, under the same rules as in a fleet.
// Only description() is thread-safe.
class MemoryBook {
 public:
  // `backend` must outlive it.
  MemoryBook(BookRef ref, Backend& backend);

  Backend& backend() const { return backend_; }
  // Each Add makes a new one, with the next revision. Earlier ones find what it adds, while the
  // book lasts.
  std::shared_ptr<const BookDescription> description() const;

  // Adds those that the book lacks, or with an error none. See TaskOptions::booker.
  absl::Status Add(std::span<const Booking> histograms, uint64_t booker);

  // `revision` is that of the book when the task began. An error changes nothing.
  absl::StatusOr<Outcome> Commit(std::optional<Attempt> attempt, uint64_t revision,
                                 const FillsByHistogram& fills);

  // These two put back what a file holds. The entries are all new, and have their scopes.
  absl::Status AddCells(const FillsByHistogram& fills);
  void AddEntries(std::span<const LedgerEntry> entries);

  absl::StatusOr<bool> IsCounted(const Attempt& attempt,
                                 std::span<const std::string> histograms) const;
  // With `complete_only`, only the keys that have counted for every histogram.
  std::vector<TaskKey> ListTasks(bool complete_only) const;
  std::vector<LedgerEntry> ListEntries() const;
  BookSummary Summarize() const;  // Without sizes.
  // Whether every task that filled anything had a key.
  bool all_keyed() const { return unkeyed_labels_.empty(); }

  absl::StatusOr<const LocalHistogram*> Find(const std::string& histogram) const;
  absl::StatusOr<Histogram> ReadSum(const Terms& terms) const;
  absl::Status StreamSum(const Terms& terms, ReadSink& sink) const;
  absl::StatusOr<Spec> ReadSpec(const Terms& terms) const;
  absl::StatusOr<std::vector<std::pair<std::string, Histogram>>> ReadAll() const;
  absl::StatusOr<double> PoissonNll(const Terms& observed, const Terms& expected, bool flow) const;
  // Every histogram, in the order of booking, and then the ledger.
  absl::Status Stream(ReadSink& sink) const;

 private:
  using Parts = std::vector<const FillsByHistogram::value_type*>;

  static Parts AllOf(const FillsByHistogram& fills);
  absl::Status CheckWhole() const;
  absl::Status AddParts(const Parts& parts);
  // One for each of the StoredTerms.
  absl::StatusOr<std::vector<const LocalHistogram*>> FindAll(const Terms& terms) const;
  absl::Status CommitUnkeyed(const FillsByHistogram& fills);

  Backend& backend_;
  mutable absl::Mutex mutex_;
  std::shared_ptr<const BookDescription> description_ ABSL_GUARDED_BY(mutex_);
  std::vector<BookedHistogram> booked_;  // Sorted by name.
  std::map<std::string, LocalHistogram> histograms_;
  Ledger ledger_;
  // From a commit's first cell to its entry. If a lack of memory leaves it set, nothing more is
  // saved.
  bool half_committed_ = false;
  uint64_t unkeyed_tasks_ = 0;
  std::map<std::string, uint64_t> unkeyed_by_histogram_;
  std::set<std::vector<FilledHistogram>> unkeyed_labels_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_OFFLINE_MEMORY_BOOK_H_
