#ifndef BINFLEET_SERVER_COORDINATOR_CATALOG_H_
#define BINFLEET_SERVER_COORDINATOR_CATALOG_H_

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/coordinator/kept_book.h"

namespace binfleet {

using BookPtr = std::shared_ptr<KeptBook>;

// The books, by name. A change is synced before anyone can find it. Thread-safe.
class Catalog {
 public:
  Catalog(Roster& roster, Journal& journal) : roster_(roster), journal_(journal) {}

  // Brings back the archive's books. The roster must have its workers.
  absl::Status Restore(Archive& archive);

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
  absl::StatusOr<BookPtr> Insert(const BookRef& ref, const std::vector<Booked>& histograms,
                                 bool restoring, KeptBook* old)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Roster& roster_;
  Journal& journal_;

  mutable absl::Mutex mutex_;  // Taken before a book's.
  std::map<std::string, BookPtr> books_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_CATALOG_H_
