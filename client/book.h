#ifndef BINFLEET_CLIENT_BOOK_H_
#define BINFLEET_CLIENT_BOOK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/book_summary.h"
#include "client/histogram.h"
#include "client/task.h"
#include "core/book_ref.h"
#include "core/label_selection.h"
#include "core/layout.h"
#include "core/selection.h"
#include "core/task_key.h"

namespace binfleet {

class Connection;
struct BookDescription;

// Takes a read as it arrives, so that no result has to fit in memory. An error ends the read.
class ReadSink {
 public:
  virtual ~ReadSink() = default;

  // Whether a read that breaks off may be repeated into this sink, from its first result on.
  virtual bool restarts() const { return false; }

  // Starts a result. Its axes are in the histogram's order, and growing ones list all their labels.
  virtual absl::Status OnHistogram(const std::string& name,
                                   std::shared_ptr<const Layout> layout) = 0;
  // Adds blocks to the result, numbered on from those before. They come before their cells. If no
  // axis grows, there is one, with no labels.
  virtual absl::Status OnBlocks(std::span<const BlockLabels> blocks) = 0;
  // Cells of the result. Each comes once, and those that never come are zero.
  virtual absl::Status OnCells(const Sums& cells) = 0;
  // A part of the ledger.
  virtual absl::Status OnTasks(std::span<const TaskKey> /*keys*/) { return absl::OkStatus(); }
  // The same part as whole entries, which come before the keys.
  virtual absl::Status OnLedger(std::span<const LedgerEntry> /*entries*/) {
    return absl::OkStatus();
  }
};

// One generation of a book. Thread-safe and cheap to copy. A Fleet makes it.
class Book {
 public:
  Book(std::shared_ptr<Connection> connection, std::shared_ptr<const BookDescription> description)
      : connection_(std::move(connection)), description_(std::move(description)) {}

  const BookRef& ref() const;
  const std::vector<Booking>& histograms() const;  // As they were when it was opened.
  // Also finds those that have been added since.
  absl::StatusOr<std::shared_ptr<const Layout>> FindLayout(const std::string& histogram) const;
  const BookDescription& description() const { return *description_; }

  // A handle on the same generation, which knows all edits so far.
  absl::StatusOr<Book> Reopen() const;
  // The present histograms, and how many tasks have filled each.
  absl::StatusOr<BookSummary> Summarize() const;

  // These four edit the book, and return the handle to go on with. Tasks of earlier handles fail if
  // they fill what an edit took away.
  //
  // Adds the histograms that the book lacks. The others must have the same specs.
  absl::StatusOr<Book> Add(const std::vector<Booking>& histograms, uint64_t booker = 0) const;
  absl::StatusOr<Book> Remove(const std::vector<std::string>& histograms) const;
  // Empties them, so that a repeat of a task fills just those.
  absl::StatusOr<Book> Reset(const std::vector<std::string>& histograms) const;
  // Empties the selected cells, and forgets the tasks that filled them. INVALID_ARGUMENT, with the
  // task and the histogram, if one of those may also have filled cells that would stay.
  absl::StatusOr<Book> Drop(const LabelSelection& labels) const;

  // Without a key, a task counts every time that it is run, and stays out of the ledger.
  Task NewTask(const std::optional<TaskKey>& key = std::nullopt,
               const TaskOptions& options = {}) const;

  // For a book that Fleet::BeginRestore made, which takes no other tasks until the `last` of these
  // has committed.
  Task NewRestoreTask(bool last) const;

  // Whether the work may be skipped: the key has counted for every histogram with the same
  // fingerprint, which by default means by the same build of this program. A partial task names the
  // `histograms` that it fills.
  absl::StatusOr<bool> IsCounted(const TaskKey& key, const TaskOptions& options = {},
                                 std::span<const std::string> histograms = {}) const;
  // `complete_only` leaves out the keys that have yet to count for some histogram.
  absl::StatusOr<std::vector<TaskKey>> ListTasks(bool complete_only = false) const;
  absl::StatusOr<std::vector<LedgerEntry>> ListEntries() const;

  // Reads into memory, with the axes in the order of `selection.project`.
  absl::StatusOr<Histogram> Read(const Selection& selection) const;

  // Reads a sum of selections, with the axes in the order of the first. Selection::book refers to
  // the `others`, which are books of the same fleet.
  absl::StatusOr<Histogram> ReadSum(const Terms& terms, std::span<const Book> others = {}) const;

  // Streams that sum, as one result. A CooBuilder takes just its filled cells.
  absl::Status StreamSum(const Terms& terms, ReadSink& sink,
                         std::span<const Book> others = {}) const;

  // The axes and storage of that sum, with their present labels. It reads no cells.
  absl::StatusOr<Spec> ReadSpec(const Terms& terms, std::span<const Book> others = {}) const;

  // Every histogram, from one cut.
  absl::StatusOr<std::vector<std::pair<std::string, Histogram>>> ReadAll() const;

  // The sum over bins of -log Poisson(observed | expected), on one cut. Only the number crosses
  // the wire. Flow bins count if `flow` is set.
  absl::StatusOr<double> PoissonNll(const Terms& observed, const Terms& expected, bool flow = false,
                                    std::span<const Book> others = {}) const;

  // Streams one cut across the book. No selections means every histogram, whole.
  absl::Status Read(const std::vector<Selection>& selections, bool with_tasks,
                    ReadSink& sink) const;

 private:
  std::shared_ptr<Connection> connection_;
  std::shared_ptr<const BookDescription> description_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_BOOK_H_
