#include "server/coordinator/books/booking.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/limits.h"
#include "core/status.h"
#include "core/variance.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

absl::Status CheckName(const char* what, const std::string& name) {
  if (name.empty()) return Invalid(what, " is empty");
  return CheckText(what, name);
}

absl::StatusOr<ValidatedBooking> CheckBooking(const v1::Booking& message, bool restore,
                                              const WorkerTable& workers) {
  BF_ASSIGN_OR_RETURN(Booking booking, FromProto(message));
  for (Axis& axis : booking.spec.axes) {
    if (!restore) axis.thresholds.clear();  // The fleet finds its own.
  }
  booking.spec.metadata.erase(kVarianceKnown);  // That is for the fills to decide.
  ValidatedBooking booked = {.name = booking.name};
  BF_ASSIGN_OR_RETURN(booked.layout, Layout::Create(std::move(booking.spec)));
  BF_ASSIGN_OR_RETURN(booked.placement,
                      ChoosePlacement(booking.placement, *booked.layout, workers));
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

// Empty if nothing differs. Thresholds may, in a book that was restored from another machine.
std::string Difference(const Layout& kept, const Layout& wanted) {
  if (kept.spec().reproducible != wanted.spec().reproducible) return "the option 'reproducible'";
  if (kept.storage() != wanted.storage()) return "the storage";
  if (kept.spec().max_weight != wanted.spec().max_weight) return "max_weight";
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

}  // namespace

absl::StatusOr<std::vector<ValidatedBooking>> CheckBook(const v1::CreateBookRequest& request,
                                                        const WorkerTable& workers) {
  BF_RETURN_IF_ERROR(CheckName("the book's name", request.name()));
  if (request.name().find('/') != std::string::npos) {
    return Invalid("a book's name holds no '/', but '", request.name(), "' does");
  }
  if (request.histograms().empty()) return Invalid("a book needs at least one histogram");
  BF_RETURN_IF_ERROR(CheckTransformedBins(request));
  std::vector<ValidatedBooking> histograms;
  std::set<std::string> names;
  for (const v1::Booking& message : request.histograms()) {
    const std::string& name = message.name();
    BF_RETURN_IF_ERROR(CheckName("a histogram's name", name));
    if (!names.insert(name).second) return Invalid("two histograms are named '", name, "'");
    absl::StatusOr<ValidatedBooking> booked = CheckBooking(message, request.restore(), workers);
    if (!booked.ok()) return Annotate(booked.status(), "histogram '", name, "'");
    histograms.push_back(*std::move(booked));
  }
  return histograms;
}

absl::Status CheckSame(BookState& book, const std::vector<ValidatedBooking>& wanted) {
  const auto differs = [&book](const auto&... how) {
    return absl::AlreadyExistsError(absl::StrCat("book '", book.ref().name, "' exists ", how...));
  };
  for (const ValidatedBooking& booked : wanted) {
    const absl::StatusOr<HistogramState*> kept = book.Find(booked.name);
    if (!kept.ok()) return differs("without histogram '", booked.name, "'");
    if (const std::string part = Difference(*(*kept)->layout, *booked.layout); !part.empty()) {
      return differs("with a different spec for histogram '", booked.name, "': ", part, " differs");
    }
  }
  if (book.size() == wanted.size()) return absl::OkStatus();
  return differs("with ", book.size(), " histograms, not ", wanted.size());
}

}  // namespace binfleet
