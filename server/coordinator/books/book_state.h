#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_STATE_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_STATE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "core/book_ref.h"
#include "server/coordinator/books/book_ledger.h"
#include "server/coordinator/books/book_schema.h"
#include "server/coordinator/delivery/sequencer.h"
#include "server/coordinator/placement/histogram_state.h"
#include "server/coordinator/placement/range_ownership.h"

namespace binfleet {

// The coordinator's state of one generation of a book. Thread-safe. What is done to it is in the
// files beside this one: commit, edit, cut, book_recovery and book_description.
class BookState {
 public:
  // All that has gone into a histogram.
  struct Totals {
    uint64_t magnitude = 0;
    bool weighted = false;

    bool operator==(const Totals&) const = default;
  };

  // What changes with each commit, and so needs the book's lock.
  struct Committed {
    // `position` is that of the edit in the log.
    void SetSchema(SchemaPtr next, uint64_t position);

    absl::Status health;  // It fails for good once the book is damaged, reset or deleted.
    bool restoring = false;
    SchemaPtr schema;
    uint64_t schema_position = 0;
    BookLedger ledger;
    std::vector<Totals> totals;  // By the histograms' indices.
    RangeOwnership ranges;
  };

  // The only way to reach that. The lock comes before those of the shard table and the sequencer,
  // and is never held during a sync.
  class Locked {
   public:
    explicit Locked(const BookState& book) ABSL_NO_THREAD_SAFETY_ANALYSIS : book_(book),
                                                                            lock_(&book.mutex_) {}

    const BookState& book() const { return book_; }
    Committed* operator->() const ABSL_NO_THREAD_SAFETY_ANALYSIS { return &book_.committed_; }

    // The book is healthy, and is not being restored.
    absl::Status CheckUsable() const;

   private:
    const BookState& book_;
    const absl::MutexLock lock_;
  };

  BookState(BookRef ref, BookNumber number, const std::vector<ValidatedBooking>& histograms,
            bool restoring, ShardTable& shards);

  const BookRef& ref() const { return ref_; }
  BookNumber number() const { return number_; }
  ShardTable& shards() const { return chooser_.table(); }
  Sequencer& sequencer() const { return shards().sequencer(); }

  // The present one, which may not have been synced. A caller that tells a client calls SyncEdits.
  SchemaPtr schema() const { return Locked(*this)->schema; }
  absl::Status SyncEdits() const;
  // Changes nothing yet.
  absl::StatusOr<SchemaPtr> SchemaAfter(const Locked& state, const BookEdit& edit);

  absl::Status health() const { return Locked(*this)->health; }
  // Also fails once the book does. It must not outlive the book.
  CancelCheck WhileHealthy(CancelCheck check) const;

  // Refuses all use from now on, and frees its memory. It is not logged, so that a durable book is
  // whole again at the next start if its objects are back. Returns whether it was healthy.
  bool Damage(const std::string& cause);

  // Appends the entry, which removes the book, and frees its memory. `how` is "reset" or "deleted".
  absl::StatusOr<uint64_t> Close(const Locked& state, stored_pb::Entry entry, const char* how);

 private:
  HistogramPtr MakeHistogram(const ValidatedBooking& booking, uint32_t index);

  const BookRef ref_;
  const BookNumber number_;
  ShardChooser chooser_;
  std::map<uint64_t, Colocation> colocations_;  // By cells in a block. Adding one needs the lock.

  mutable absl::Mutex mutex_;
  mutable Committed committed_ ABSL_GUARDED_BY(mutex_);
};

using BookPtr = std::shared_ptr<BookState>;

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_STATE_H_
