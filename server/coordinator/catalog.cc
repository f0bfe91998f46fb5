#include "server/coordinator/catalog.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/limits.h"
#include "core/status.h"
#include "core/variance.h"
#include "proto/spec_codec.h"
#include "server/random_id.h"

namespace binfleet {
namespace {

absl::Status CheckName(const char* what, const std::string& name) {
  if (name.empty()) return Invalid(what, " is empty");
  return CheckText(what, name);
}

absl::StatusOr<Booked> CheckBooking(const v1::Booking& message, bool restore,
                                    const Roster& roster) {
  BF_ASSIGN_OR_RETURN(Booking booking, FromProto(message));
  for (Axis& axis : booking.spec.axes) {
    if (!restore) axis.thresholds.clear();  // The fleet finds its own.
  }
  booking.spec.metadata.erase(kVarianceKnown);  // That is for the fills to decide.
  Booked booked = {.name = booking.name};
  BF_ASSIGN_OR_RETURN(booked.layout, Layout::Create(std::move(booking.spec)));
  BF_ASSIGN_OR_RETURN(booked.placement, ChoosePlacement(booking.placement, *booked.layout, roster));
  return booked;
}

absl::Status CheckTransformedBins(const v1::CreateBookRequest& request) {
  int64_t bins = 0;
  for (const v1::Booking& booking : request.histograms()) {
    for (const v1::Axis& axis : booking.spec().axes()) {
      if (axis.regular().transform() == v1::RegularAxis::TRANSFORM_NONE) continue;
      bins += std::clamp<int64_t>(axis.regular().bins(), 0, kMaxListedBins);
    }
  }
  if (bins <= kMaxTransformedBins) return absl::OkStatus();
  return Invalid("the book's transformed axes have ", bins, " bins; the limit is ",
                 kMaxTransformedBins);
}

absl::StatusOr<std::vector<Booked>> CheckBook(const v1::CreateBookRequest& request,
                                              const Roster& roster) {
  BF_RETURN_IF_ERROR(CheckName("the book's name", request.name()));
  if (request.name().find('/') != std::string::npos) {
    return Invalid("a book's name holds no '/', but '", request.name(), "' does");
  }
  if (request.histograms().empty()) return Invalid("a book needs at least one histogram");
  BF_RETURN_IF_ERROR(CheckTransformedBins(request));
  std::vector<Booked> histograms;
  std::set<std::string> names;
  for (const v1::Booking& message : request.histograms()) {
    const std::string& name = message.name();
    BF_RETURN_IF_ERROR(CheckName("a histogram's name", name));
    if (!names.insert(name).second) return Invalid("two histograms are named '", name, "'");
    absl::StatusOr<Booked> booked = CheckBooking(message, request.restore(), roster);
    if (!booked.ok()) return Annotate(booked.status(), "histogram '", name, "'");
    histograms.push_back(*std::move(booked));
  }
  return histograms;
}

// Empty if nothing differs. Thresholds may, in a book that was restored from another machine.
std::string Difference(const Layout& kept, const Layout& wanted) {
  if (kept.storage() != wanted.storage()) return "the storage";
  if (kept.axes().size() != wanted.axes().size()) return "the number of axes";
  for (size_t i = 0; i < kept.axes().size(); ++i) {
    const Axis& a = kept.axes()[i];
    const Axis& b = wanted.axes()[i];
    if (!a.BinsLike(b) || a.labels != b.labels) return kept.DescribeAxis(i);
    if (a.label != b.label || a.metadata != b.metadata) {
      return "the label or metadata of " + kept.DescribeAxis(i);
    }
  }
  return kept.spec().metadata == wanted.spec().metadata ? "" : "the metadata";
}

absl::Status CheckSame(KeptBook& book, const std::vector<Booked>& wanted) {
  const auto differs = [&book](const auto&... how) {
    return absl::AlreadyExistsError(absl::StrCat("book '", book.ref().name, "' exists ", how...));
  };
  for (const Booked& booked : wanted) {
    const absl::StatusOr<KeptHistogram*> kept = book.Find(booked.name);
    if (!kept.ok()) return differs("without histogram '", booked.name, "'");
    if (const std::string part = Difference(*(*kept)->layout, *booked.layout); !part.empty()) {
      return differs("with a different spec for histogram '", booked.name, "': ", part, " differs");
    }
  }
  if (book.size() == wanted.size()) return absl::OkStatus();
  return differs("with ", book.size(), " histograms, not ", wanted.size());
}

}  // namespace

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
