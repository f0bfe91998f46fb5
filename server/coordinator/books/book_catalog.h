#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_CATALOG_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_CATALOG_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/coordinator/books/book_state.h"

namespace binfleet {

using BookPtr = std::shared_ptr<BookState>;

// The books, by name. A change is synced before anyone can find it. Thread-safe.
class BookCatalog {
 public:
  BookCatalog(WorkerTable& workers, Journal& journal) : workers_(workers), journal_(journal) {}

  // Brings back the archive's books. The workers must have its workers.
  absl::Status Restore(DurableLog& archive);

  absl::StatusOr<BookPtr> Create(const v1::CreateBookRequest& request);
  absl::StatusOr<BookPtr> Find(const v1::BookRef& ref) const;
  BookPtr Find(BookNumber number) const;  // Null if it is gone.
  absl::StatusOr<BookPtr> Reset(const v1::BookRef& ref);
  absl::Status Delete(const v1::BookRef& ref);
  std::vector<BookPtr> List() const;

  // Does nothing if the book is gone.
  absl::Status Damage(BookNumber book, const std::string& cause) const;

 private:
  absl::StatusOr<BookPtr> FindLocked(const v1::BookRef& ref) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  // Makes a book, in place of `old` if that is given.
  absl::StatusOr<BookPtr> Insert(const BookRef& ref,
                                 const std::vector<ValidatedBooking>& histograms, bool restoring,
                                 BookState* old) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  WorkerTable& workers_;
  Journal& journal_;

  mutable absl::Mutex mutex_;  // Taken before a book's.
  std::map<std::string, BookPtr> books_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_BOOK_CATALOG_H_
