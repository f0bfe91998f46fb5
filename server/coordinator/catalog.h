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

// The books, by name. Thread-safe.
class Catalog {
 public:
  Catalog(Roster& roster, Journal& journal) : roster_(roster), journal_(journal) {}

  absl::StatusOr<BookPtr> Create(const v1::CreateBookRequest& request);
  absl::StatusOr<BookPtr> Find(const v1::BookRef& ref) const;
  absl::StatusOr<BookPtr> Reset(const v1::BookRef& ref);
  absl::Status Delete(const v1::BookRef& ref);
  std::vector<BookPtr> List() const;

 private:
  absl::StatusOr<BookPtr> FindLocked(const v1::BookRef& ref) const
      ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  BookPtr Insert(const BookRef& ref, const std::vector<Booked>& histograms, bool restoring)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Roster& roster_;
  Journal& journal_;

  mutable absl::Mutex mutex_;  // Taken before a book's.
  std::map<std::string, BookPtr> books_ ABSL_GUARDED_BY(mutex_);
  BookNumber last_number_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_CATALOG_H_
