#include "server/coordinator/books/book_schema.h"

#include <algorithm>
#include <utility>

#include "core/status.h"

namespace binfleet {

BookSchema::BookSchema(std::string book, std::span<const ValidatedBooking> histograms,
                       MakeHistogram make)
    : book_(std::move(book)) {
  for (const ValidatedBooking& booking : histograms) Add(booking, /*booker=*/0, make);
  Reindex();
}

void BookSchema::Add(const ValidatedBooking& booking, uint64_t booker, MakeHistogram make) {
  histograms_.push_back(make(booking, index_count_++));
  booked_.push_back({booking.name, booking.layout, revision_, booker});
}

void BookSchema::Reindex() {
  positions_.clear();
  for (size_t i = 0; i < histograms_.size(); ++i) positions_[histograms_[i]->name] = i;
  std::erase_if(booked_, [this](const auto& one) { return !positions_.contains(one.name); });
  std::ranges::sort(booked_, {}, &BookedHistogram::name);
}

absl::StatusOr<BookSchema> BookSchema::After(const BookEdit& edit, MakeHistogram make) const {
  BookSchema next = *this;
  ++next.revision_;
  for (const std::string& name : edit.reset) {
    BF_ASSIGN_OR_RETURN(const HistogramPtr old, Find(name));
    next.histograms_[positions_.at(name)] = make(*old, next.index_count_++);
    next.booked_[FindBooked(booked_, name) - booked_.data()] = {name, old->layout, next.revision_};
  }
  for (const std::string& name : edit.removed) {
    BF_RETURN_IF_ERROR(Find(name).status());
    next.histograms_[positions_.at(name)] = nullptr;
  }
  std::erase(next.histograms_, nullptr);
  for (const ValidatedBooking& booking : edit.added) {
    if (positions_.contains(booking.name)) return Invalid("'", booking.name, "' is added twice");
    next.Add(booking, edit.booker, make);
  }
  next.Reindex();
  if (edit.added.empty()) {
    next.removals_.push_back(std::make_shared<const Removal>(Removal{next.revision_, edit}));
  }
  return next;
}

uint64_t BookSchema::RevisionOfNonce(uint64_t nonce) const {
  for (const auto& removal : removals_) {
    if (nonce != 0 && removal->edit.nonce == nonce) return removal->revision;
  }
  return 0;
}

std::vector<ValidatedBooking> BookSchema::bookings() const {
  std::vector<ValidatedBooking> bookings;
  bookings.reserve(histograms_.size());
  for (const HistogramPtr& histogram : histograms_) bookings.push_back(*histogram);
  return bookings;
}

absl::StatusOr<HistogramPtr> BookSchema::Find(const std::string& histogram) const {
  const auto found = positions_.find(histogram);
  if (found != positions_.end()) return histograms_[found->second];
  return absl::NotFoundError(absl::StrCat("book '", book_, "' has no histogram '", histogram, "'"));
}

bool BookSchema::Has(const HistogramState& histogram) const {
  const auto found = positions_.find(histogram.name);
  return found != positions_.end() && histograms_[found->second].get() == &histogram;
}

std::span<const std::shared_ptr<const BookSchema::Removal>> BookSchema::RemovalsAfter(
    uint64_t revision) const {
  const auto known = [revision](const auto& removal) { return removal->revision <= revision; };
  if (revision == 0) return {};
  return {std::ranges::partition_point(removals_, known), removals_.end()};
}

absl::Status BookSchema::Outdated(const std::string& edit) const {
  return absl::FailedPreconditionError(
      absl::StrCat("book '", book_, "' was opened before ", edit, "; open it again"));
}

absl::Status BookSchema::CheckNotReplaced(uint64_t revision, const std::string& histogram) const {
  for (const auto& removal : RemovalsAfter(revision)) {
    if (std::ranges::count(removal->edit.removed, histogram) == 0) continue;
    return Outdated(absl::StrCat("histogram '", histogram, "' was removed"));
  }
  return absl::OkStatus();
}

absl::Status BookSchema::CheckNotEmptied(uint64_t revision, const std::string& histogram) const {
  for (const auto& removal : RemovalsAfter(revision)) {
    if (std::ranges::count(removal->edit.reset, histogram) == 0) continue;
    return Outdated(absl::StrCat("histogram '", histogram, "' was reset"));
  }
  return CheckNotReplaced(revision, histogram);
}

absl::Status BookSchema::CheckNotDropped(
    uint64_t revision, absl::FunctionRef<bool(const LabelSelection&)> uses) const {
  for (const auto& removal : RemovalsAfter(revision)) {
    const LabelSelection& dropped = removal->edit.dropped;
    if (dropped.empty() || !uses(dropped)) continue;
    return Outdated(absl::StrCat(DescribeSelection(dropped), " was dropped"));
  }
  return absl::OkStatus();
}

}  // namespace binfleet
