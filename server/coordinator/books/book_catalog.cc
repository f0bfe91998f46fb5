#include "server/coordinator/books/book_catalog.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/status.h"
#include "server/coordinator/books/book_description.h"
#include "server/coordinator/books/book_recovery.h"
#include "server/coordinator/books/booking.h"
#include "server/coordinator/books/edit.h"
#include "server/protocol/random_id.h"

namespace binfleet {
namespace {

constexpr size_t kMaxBooks = 10'000;

}  // namespace

absl::Status BookCatalog::Recover() {
  BF_ASSIGN_OR_RETURN(const std::vector<BookPtr> books, RecoverBooks(shards_));
  const absl::MutexLock lock(&mutex_);
  for (const BookPtr& book : books) {
    const std::string& name = book->ref().name;
    if (!books_.emplace(name, book).second) return Invalid("two books have the name '", name, "'");
  }
  return absl::OkStatus();
}

template <typename Change>
std::invoke_result_t<Change> BookCatalog::ChangeAndSync(const std::string& name,
                                                        const Change& change) {
  absl::ReleasableMutexLock lock(&mutex_);
  auto result = change();
  const auto syncing = syncing_.insert(name);
  lock.Release();
  // Also after a refusal, which may rest on another call's change.
  BF_RETURN_IF_ERROR(sequencer_.Sync());
  const absl::MutexLock again(&mutex_);
  syncing_.erase(syncing);
  return result;
}

absl::StatusOr<BookPtr> BookCatalog::Create(const v1::CreateBookRequest& request) {
  BF_ASSIGN_OR_RETURN(const std::vector<ValidatedBooking> histograms,
                      CheckBook(request, shards_.workers()));
  // Every job of an analysis may book with exist_ok, and that must cost the others nothing.
  v1::BookRef ref;
  ref.set_name(request.name());
  absl::StatusOr<BookPtr> book = Find(ref);
  bool made = false;
  const auto make = [&]() -> absl::StatusOr<BookPtr> {
    mutex_.AssertHeld();
    if (absl::StatusOr<BookPtr> found = FindLocked(ref); found.ok()) return found;
    if (books_.size() >= kMaxBooks) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the fleet has reached its limit of ", kMaxBooks, " books; delete one"));
    }
    made = true;
    return Insert({request.name(), request.id() != 0 ? request.id() : RandomId(), 1}, histograms,
                  request.restore(), nullptr);
  };
  if (!book.ok()) book = ChangeAndSync(request.name(), make);
  if (made || !book.ok() || (*book)->ref().id == request.id()) return book;
  if (!request.exist_ok() || request.restore()) {
    return absl::AlreadyExistsError(absl::StrCat("book '", request.name(), "' exists already"));
  }
  BF_RETURN_IF_ERROR(AddHistograms(**book, /*revision=*/0, histograms, /*booker=*/0).status());
  return book;
}

absl::StatusOr<BookPtr> BookCatalog::Insert(const BookRef& ref,
                                            std::vector<ValidatedBooking> histograms,
                                            bool restoring, BookState* old) {
  std::optional<BookState::Locked> state;  // No edit of the old book may come in between.
  if (old != nullptr) histograms = state.emplace(*old)->schema->bookings();
  stored_pb::Entry entry;
  *entry.mutable_booked()->mutable_description() = DescribeBook(ref, histograms);
  entry.mutable_booked()->set_restoring(restoring);
  BF_ASSIGN_OR_RETURN(const BookNumber number, old == nullptr
                                                   ? sequencer_.Append(entry)
                                                   : old->Close(*state, std::move(entry), "reset"));
  state.reset();
  return books_[ref.name] =
             std::make_shared<BookState>(ref, number, histograms, restoring, shards_);
}

absl::StatusOr<BookPtr> BookCatalog::Find(const v1::BookRef& ref) const {
  absl::StatusOr<BookPtr> book;
  bool syncing = false;
  {
    const absl::ReaderMutexLock lock(&mutex_);
    book = FindLocked(ref);
    syncing = syncing_.contains(ref.name());
  }
  if (syncing) BF_RETURN_IF_ERROR(sequencer_.Sync());
  return book;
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
  return ChangeAndSync(ref.name(), [&]() -> absl::StatusOr<BookPtr> {
    mutex_.AssertHeld();
    BF_ASSIGN_OR_RETURN(const BookPtr old, FindLocked(ref));
    return Insert({ref.name(), old->ref().id, old->ref().generation + 1}, {}, false, old.get());
  });
}

absl::Status BookCatalog::Delete(const v1::BookRef& ref) {
  return ChangeAndSync(ref.name(), [&]() -> absl::Status {
    mutex_.AssertHeld();
    BF_ASSIGN_OR_RETURN(const BookPtr book, FindLocked(ref));
    BF_RETURN_IF_ERROR(book->Close(BookState::Locked(*book), {}, "deleted").status());
    books_.erase(ref.name());
    return absl::OkStatus();
  });
}

std::vector<BookPtr> BookCatalog::List() const {
  const absl::ReaderMutexLock lock(&mutex_);
  std::vector<BookPtr> books;
  books.reserve(books_.size());
  for (const auto& [name, book] : books_) books.push_back(book);
  return books;
}

}  // namespace binfleet
