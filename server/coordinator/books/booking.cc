#include "server/coordinator/books/booking.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/bytes.h"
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
    axis.grown = {};
  }
  booking.spec.metadata.erase(kVarianceKnown);  // That is for the fills to decide.
  ValidatedBooking booked = {.name = booking.name};
  BF_ASSIGN_OR_RETURN(booked.layout, Layout::Create(std::move(booking.spec)));
  BF_ASSIGN_OR_RETURN(booked.placement,
                      ChoosePlacement(booking.placement, *booked.layout, workers));
  return booked;
}

int64_t CountTransformedBins(const v1::Booking& booking) {
  int64_t bins = 0;
  for (const v1::Axis& axis : booking.spec().axes()) {
    if (axis.regular().transform() == v1::RegularAxis::TRANSFORM_NONE) continue;
    bins += std::clamp<int64_t>(axis.regular().bins(), 0, kMaxListedBins);
  }
  return bins;
}

absl::Status CheckTransformedBins(int64_t bins) {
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
    if (!a.HasBinsOf(b)) return kept.DescribeAxis(i);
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
  return CheckBookings(request.histograms(), request.restore(), workers);
}

absl::StatusOr<std::vector<ValidatedBooking>> CheckBookings(const BookingList& bookings,
                                                            bool restore,
                                                            const WorkerTable& workers) {
  int64_t transformed_bins = 0;
  for (const v1::Booking& message : bookings) transformed_bins += CountTransformedBins(message);
  BF_RETURN_IF_ERROR(CheckTransformedBins(transformed_bins));
  std::vector<ValidatedBooking> histograms;
  std::set<std::string> names;
  for (const v1::Booking& message : bookings) {
    const std::string& name = message.name();
    BF_RETURN_IF_ERROR(CheckName("a histogram's name", name));
    if (!names.insert(name).second) return Invalid("two histograms are named '", name, "'");
    absl::StatusOr<ValidatedBooking> booked = CheckBooking(message, restore, workers);
    if (!booked.ok()) return Annotate(booked.status(), "histogram '", name, "'");
    histograms.push_back(*std::move(booked));
  }
  return histograms;
}

absl::Status CheckBookSize(const std::vector<ValidatedBooking>& histograms) {
  int64_t transformed_bins = 0;
  size_t bytes = 0;
  for (const ValidatedBooking& histogram : histograms) {
    const v1::Booking message = ToProto(histogram);
    transformed_bins += CountTransformedBins(message);
    bytes += message.ByteSizeLong();
  }
  BF_RETURN_IF_ERROR(CheckTransformedBins(transformed_bins));
  if (bytes < kMaxMessageBytes) return absl::OkStatus();
  return Invalid("the axes and names of the book's histograms would take ", FormatBytes(bytes),
                 "; the limit is ", FormatBytes(uint64_t{kMaxMessageBytes}));
}

absl::Status CheckSame(const std::string& book, const ValidatedBooking& kept,
                       const ValidatedBooking& wanted) {
  const std::string part = Difference(*kept.layout, *wanted.layout);
  if (part.empty()) return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat("book '", book,
                                               "' exists with a different spec for histogram '",
                                               wanted.name, "': ", part, " differs"));
}

v1::Booking ToProto(const ValidatedBooking& booking) {
  return ToProto(Booking{booking.name, booking.layout->spec(), booking.placement});
}

absl::StatusOr<std::vector<ValidatedBooking>> LoadBookings(const BookingList& bookings) {
  std::vector<ValidatedBooking> histograms;
  for (const v1::Booking& booking : bookings) {
    BF_ASSIGN_OR_RETURN(auto layout, LayoutFromProto(booking.spec()));
    histograms.push_back(
        {booking.name(), std::move(layout), static_cast<Placement>(booking.placement())});
  }
  return histograms;
}

}  // namespace binfleet
