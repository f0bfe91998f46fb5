#include "server/coordinator/books/book_catalog.h"

#include <algorithm>
#include <utility>

#include "core/status.h"
#include "proto/spec_codec.h"
#include "server/coordinator/books/booking.h"
#include "server/protocol/random_id.h"

namespace binfleet {
namespace {

constexpr size_t kMaxBooks = 10'000;

}  // namespace

absl::Status BookCatalog::Restore(DurableLog& archive) {
  const absl::MutexLock lock(&mutex_);
  std::map<BookNumber, BookState*> by_number;
  for (const FleetRecord::Book& record : archive.record().books) {
    std::vector<ValidatedBooking> histograms;
    for (const v1::Booking& booking : record.description.histograms()) {
      BF_ASSIGN_OR_RETURN(auto layout, LayoutFromProto(booking.spec()));
      histograms.push_back(
          {booking.name(), std::move(layout), static_cast<Placement>(booking.placement())});
    }
    const BookRef ref = FromProto(record.description.ref());
    if (books_.contains(ref.name)) return Invalid("two books have the name '", ref.name, "'");
    const BookPtr book = books_[ref.name] = std::make_shared<BookState>(
        ref, record.number, histograms, record.restoring, workers_, journal_);
    by_number[record.number] = book.get();
    if (!record.damage.empty()) book->Damage(record.damage);
    BF_RETURN_IF_ERROR(archive.ReadCommits(
        record.number, [&book](const stored_pb::Commit& commit) { return book->Restore(commit); }));
  }
  BF_ASSIGN_OR_RETURN(const std::vector<Progress> all, archive.SyncAndApply());
  for (const Progress& progress : all) {
    if (!by_number.contains(progress.book)) return Invalid("there is no book ", progress.book);
    by_number[progress.book]->Restore(progress);
  }
  return absl::OkStatus();
}

absl::StatusOr<BookPtr> BookCatalog::Create(const v1::CreateBookRequest& request) {
  BF_ASSIGN_OR_RETURN(const std::vector<ValidatedBooking> histograms, CheckBook(request, workers_));
  const absl::MutexLock lock(&mutex_);
  const auto found = books_.find(request.name());
  if (found == books_.end()) {
    if (books_.size() >= kMaxBooks) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the fleet has reached its limit of ", kMaxBooks, " books; delete one"));
    }
    return Insert({request.name(), RandomId(), 1}, histograms, request.restore(), nullptr);
  }
  if (!request.exist_ok() || request.restore()) {
    return absl::AlreadyExistsError(absl::StrCat("book '", request.name(), "' exists already"));
  }
  BF_RETURN_IF_ERROR(CheckSame(*found->second, histograms));
  return found->second;
}

absl::StatusOr<BookPtr> BookCatalog::Insert(const BookRef& ref,
                                            const std::vector<ValidatedBooking>& histograms,
                                            bool restoring, BookState* old) {
  stored_pb::Entry entry;
  *entry.mutable_booked()->mutable_description() = BookState::Describe(ref, histograms);
  entry.mutable_booked()->set_restoring(restoring);
  BF_ASSIGN_OR_RETURN(const BookNumber number, old == nullptr
                                                   ? journal_.Append(entry)
                                                   : old->Close(std::move(entry), "reset"));
  BF_RETURN_IF_ERROR(journal_.Sync());
  return books_[ref.name] =
             std::make_shared<BookState>(ref, number, histograms, restoring, workers_, journal_);
}

absl::StatusOr<BookPtr> BookCatalog::Find(const v1::BookRef& ref) const {
  const absl::ReaderMutexLock lock(&mutex_);
  return FindLocked(ref);
}

BookPtr BookCatalog::Find(BookNumber number) const {
  const std::vector<BookPtr> books = List();
  const auto found = std::ranges::find(books, number, &BookState::number);
  return found == books.end() ? nullptr : *found;
}

absl::StatusOr<BookPtr> BookCatalog::FindLocked(const v1::BookRef& ref) const {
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

absl::StatusOr<BookPtr> BookCatalog::Reset(const v1::BookRef& ref) {
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const BookPtr old, FindLocked(ref));
  return Insert({ref.name(), old->ref().id, old->ref().generation + 1}, old->bookings(), false,
                old.get());
}

absl::Status BookCatalog::Delete(const v1::BookRef& ref) {
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const BookPtr book, FindLocked(ref));
  BF_RETURN_IF_ERROR(book->Close({}, "deleted").status());
  BF_RETURN_IF_ERROR(journal_.Sync());
  books_.erase(ref.name());
  return absl::OkStatus();
}

std::vector<BookPtr> BookCatalog::List() const {
  const absl::ReaderMutexLock lock(&mutex_);
  std::vector<BookPtr> books;
  books.reserve(books_.size());
  for (const auto& [name, book] : books_) books.push_back(book);
  return books;
}

absl::Status BookCatalog::Damage(BookNumber book, const std::string& cause) const {
  const BookPtr found = Find(book);
  if (found == nullptr) return absl::OkStatus();
  found->Damage(cause);
  stored_pb::Entry entry;
  entry.mutable_damage()->add_books(book);
  entry.mutable_damage()->set_cause(cause);
  return journal_.Require(std::move(entry));
}

}  // namespace binfleet
