#include "server/coordinator/catalog.h"

#include "core/status.h"
#include "server/coordinator/booking.h"
#include "server/random_id.h"

namespace binfleet {

absl::StatusOr<BookPtr> Catalog::Create(const v1::CreateBookRequest& request) {
  BF_ASSIGN_OR_RETURN(const std::vector<Booked> histograms, CheckBook(request, roster_));
  const absl::MutexLock lock(&mutex_);
  const auto found = books_.find(request.name());
  if (found == books_.end())
    return Insert({request.name(), RandomId(), 1}, histograms, request.restore());
  if (!request.exist_ok() || request.restore()) {
    return absl::AlreadyExistsError(absl::StrCat("book '", request.name(), "' exists already"));
  }
  BF_RETURN_IF_ERROR(CheckSame(*found->second, histograms));
  return found->second;
}

BookPtr Catalog::Insert(const BookRef& ref, const std::vector<Booked>& histograms, bool restoring) {
  return books_[ref.name] = std::make_shared<KeptBook>(ref, ++last_number_, histograms, restoring,
                                                       roster_, journal_);
}

absl::StatusOr<BookPtr> Catalog::Find(const v1::BookRef& ref) const {
  const absl::ReaderMutexLock lock(&mutex_);
  return FindLocked(ref);
}

absl::StatusOr<BookPtr> Catalog::FindLocked(const v1::BookRef& ref) const {
  const auto found = books_.find(ref.name());
  if (found == books_.end()) {
    return absl::NotFoundError(absl::StrCat("there is no book '", ref.name(), "'"));
  }
  const BookRef& present = found->second->ref();
  const char* stale = nullptr;
  if (ref.generation() != 0 && ref.generation() != present.generation) stale = "reset";
  if (ref.id() != 0 && ref.id() != present.id) stale = "replaced by another of that name";
  if (stale == nullptr) return found->second;
  return absl::FailedPreconditionError(
      absl::StrCat("book '", ref.name(), "' has been ", stale, "; open it again"));
}

absl::StatusOr<BookPtr> Catalog::Reset(const v1::BookRef& ref) {
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const BookPtr old, FindLocked(ref));
  old->Close("reset");
  return Insert({ref.name(), old->ref().id, old->ref().generation + 1}, old->bookings(), false);
}

absl::Status Catalog::Delete(const v1::BookRef& ref) {
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const BookPtr book, FindLocked(ref));
  book->Close("deleted");
  books_.erase(ref.name());
  return absl::OkStatus();
}

std::vector<BookPtr> Catalog::List() const {
  const absl::ReaderMutexLock lock(&mutex_);
  std::vector<BookPtr> books;
  books.reserve(books_.size());
  for (const auto& [name, book] : books_) books.push_back(book);
  return books;
}

}  // namespace binfleet
