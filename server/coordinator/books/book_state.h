#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_STATE_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_STATE_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "binfleet/v1/fleet.pb.h"
#include "core/book_ref.h"
#include "server/coordinator/books/book_ledger.h"
#include "server/coordinator/delivery/delivery_queues.h"
#include "server/coordinator/ingest/batch_validator.h"
#include "server/coordinator/placement/histogram_state.h"
#include "server/coordinator/placement/tile_ownership.h"

namespace binfleet {

// A book at one position of the journal, where it is held for as long as this lives.
struct Cut {
  struct Holder {
    WorkerId worker;
    TileSet tiles;
  };
  struct Histogram {
    BlockDirectory::Committed blocks;
    std::vector<Holder> holders;  // The workers that have tiles of it, by id.
  };

  std::unique_ptr<ReadPin> hold;
  std::map<uint32_t, Histogram> histograms;
  std::map<WorkerId, LogPosition> latest;  // The book's last change for each worker.
  size_t ledger_size = 0;
};

// One generation of a book, and the one place where its tasks commit. Thread-safe.
class BookState {
 public:
  BookState(BookRef ref, BookNumber number, const std::vector<ValidatedBooking>& histograms,
            bool restoring, WorkerTable& workers, Journal& journal);

  // These bring back what the catalog has, before the book is used.
  absl::Status Restore(const stored_pb::Commit& commit);
  void Restore(const Progress& progress);

  const BookRef& ref() const { return ref_; }
  BookNumber number() const { return number_; }
  std::vector<ValidatedBooking> bookings() const {
    return {histograms_.begin(), histograms_.end()};
  }
  size_t size() const { return histograms_.size(); }
  HistogramState& histogram(size_t index) { return histograms_[index]; }
  absl::StatusOr<HistogramState*> Find(const std::string& histogram);

  v1::Book Describe() const { return Describe(ref_, bookings()); }
  static v1::Book Describe(const BookRef& ref, const std::vector<ValidatedBooking>& histograms);
  v1::BookSummary Summarize() const;

  // A book is whole until it is damaged or closed. From then on this fails, as all below does.
  absl::Status health() const;
  // Waits while `wait` does and the book is whole. It must not outlive the book.
  CancelCheck WhileWhole(CancelCheck wait) const;

  // What these tell has been synced. BookLedger explains them.
  absl::StatusOr<KeyStatus> Check(const TaskHeader& header) const;
  absl::StatusOr<bool> MaySkip(const Attempt& attempt,
                               std::span<const std::string> histograms) const;
  absl::StatusOr<size_t> LedgerSize() const;
  v1::TaskKeys ListLedger(BookLedger::Cursor& cursor) const;

  // kNew means that the task has now counted. Otherwise, and on any error, no cell has changed.
  absl::StatusOr<KeyStatus> Commit(const TaskHeader& header, std::vector<BatchValidator*> intakes,
                                   std::span<const LedgerEntry> carried);

  absl::StatusOr<Cut> TakeCut(const std::set<uint32_t>& histograms);

  // For a drain. Unlike the above, they also serve a book that is being restored.
  void Vacate(WorkerId worker);  // Its ranges and replicas go to others from now on.
  std::map<uint32_t, TileSet> TilesOn(WorkerId worker) const;  // None if the book is not whole.
  absl::StatusOr<Cut> HoldCells();                             // A cut with no histograms.
  // Adds the router's cells, and in the same step has `from` apply `change`, which removes them.
  absl::Status Move(BatchRouter& router, WorkerId from, worker_pb::Change change);
  void RefundClosed(WorkerId worker);  // Once it has applied those changes.

  // Call it after the worker has left the workers, and before it leaves the journal. If the worker
  // had cells, the book is damaged from that moment. Neither this nor Damage is recorded.
  enum class Loss : uint8_t { kNone, kFirst, kFurther };
  Loss LoseWorker(WorkerId worker, const std::string& cause);
  void Damage(const std::string& cause);

  // Appends the entry, which removes the book, and frees its memory. `how` is "reset" or "deleted".
  absl::StatusOr<uint64_t> Close(stored_pb::Entry entry, const char* how);

 private:
  struct Totals {
    uint64_t magnitude = 0;
    bool weighted = false;

    bool operator==(const Totals&) const = default;
  };

  void Frame(BatchRouter& router) const;
  absl::StatusOr<KeyStatus> Count(const TaskHeader& header, std::vector<BatchValidator*> intakes,
                                  std::span<const HistogramDigest> digests,
                                  std::span<const LedgerEntry> carried) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status AddToCommit(const BatchValidator& intake, stored_pb::Commit& commit) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  // The ledger and the totals.
  absl::Status Note(const stored_pb::Commit& commit) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The book is whole, and is not being restored.
  absl::Status CheckUsable() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<KeyStatus> CheckLocked(const TaskHeader& header) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  Cut Hold() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void DamageLocked(const std::string& cause) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const BookRef ref_;
  const BookNumber number_;
  Journal& journal_;
  std::map<uint64_t, Colocation> affinities_;  // By cells in a block.
  std::deque<HistogramState> histograms_;
  absl::flat_hash_map<std::string, uint32_t> indices_;

  // Taken before the workers's and the journal's locks.
  mutable absl::Mutex mutex_;
  absl::Status health_ ABSL_GUARDED_BY(mutex_);
  bool restoring_ ABSL_GUARDED_BY(mutex_);
  BookLedger ledger_ ABSL_GUARDED_BY(mutex_);
  std::vector<Totals> totals_ ABSL_GUARDED_BY(mutex_);
  Shares shares_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_STATE_H_
