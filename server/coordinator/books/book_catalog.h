#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_CATALOG_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_CATALOG_H_

#include <map>
#include <set>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/coordinator/books/book_state.h"

namespace binfleet {

// The books, by name. While a book's creation, reset or deletion is being synced, only calls for
// that name wait. Thread-safe.
class BookCatalog {
 public:
  explicit BookCatalog(ShardTable& shards) : shards_(shards), sequencer_(shards.sequencer()) {}

  // Loads the log's books.
  absl::Status Recover();

  // With `exist_ok`, a book that exists gains the histograms that it lacks.
  absl::StatusOr<BookPtr> Create(const v1::CreateBookRequest& request);
  absl::StatusOr<BookPtr> Reset(const v1::BookRef& ref);
  absl::Status Delete(const v1::BookRef& ref);

  absl::StatusOr<BookPtr> Find(const v1::BookRef& ref) const;
  // These two may give a book that has not been synced yet.
  BookPtr Find(BookNumber number) const;  // Null if it is gone.
  std::vector<BookPtr> List() const;

 private:
  absl::StatusOr<BookPtr> FindLocked(const v1::BookRef& ref) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  // Appends a new book, in place of `old` if that is given, whose present histograms it then takes.
  absl::StatusOr<BookPtr> Insert(const BookRef& ref, std::vector<ValidatedBooking> histograms,
                                 bool restoring, BookState* old)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Runs `change` under the lock, and then syncs without it.
  template <typename Change>
  std::invoke_result_t<Change> ChangeAndSync(const std::string& name, const Change& change)
      ABSL_LOCKS_EXCLUDED(mutex_);

  ShardTable& shards_;
  Sequencer& sequencer_;

  mutable absl::Mutex mutex_;  // Taken before a book's.
  std::map<std::string, BookPtr> books_ ABSL_GUARDED_BY(mutex_);
  std::multiset<std::string> syncing_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_CATALOG_H_
