#include "client/book_calls.h"

#include <string>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "core/status.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

// The histograms that a book has gained since it was opened. The fleet is asked only for a name
// that is not known. Thread-safe.
class AddedLayouts {
 public:
  AddedLayouts(std::shared_ptr<Connection> connection, BookRef book)
      : connection_(std::move(connection)), book_(std::move(book)) {}

  absl::StatusOr<std::shared_ptr<const Layout>> Find(const std::string& histogram) {
    if (std::shared_ptr<const Layout> known = FindKnown(histogram)) return known;
    v1::GetBookRequest request;
    *request.mutable_book() = ToProto(book_);
    BF_ASSIGN_OR_RETURN(const auto present, AskForDescription(connection_, "GetBook", request));
    {
      const absl::MutexLock lock(&mutex_);
      layouts_.insert(present->layouts.begin(), present->layouts.end());
    }
    if (std::shared_ptr<const Layout> known = FindKnown(histogram)) return known;
    return BookDescription::NoSuchHistogram(book_, histogram);
  }

 private:
  std::shared_ptr<const Layout> FindKnown(const std::string& histogram) {
    const absl::MutexLock lock(&mutex_);
    const auto found = layouts_.find(histogram);
    return found == layouts_.end() ? nullptr : found->second;
  }

  const std::shared_ptr<Connection> connection_;
  const BookRef book_;
  absl::Mutex mutex_;
  BookDescription::Layouts layouts_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::shared_ptr<const BookDescription>> AskForDescription(
    const std::shared_ptr<Connection>& connection, const char* method,
    const google::protobuf::MessageLite& request, bool* unsure) {
  v1::Book answer;
  BF_RETURN_IF_ERROR(connection->Unary(method, request, answer, unsure));
  auto book = std::make_shared<BookDescription>();
  book->ref = FromProto(answer.ref());
  for (const v1::Booking& message : answer.histograms()) {
    BF_ASSIGN_OR_RETURN(Booking booking, FromProto(message));
    BF_ASSIGN_OR_RETURN(book->layouts[booking.name], Layout::Create(booking.spec));
    book->histograms.push_back(std::move(booking));
  }
  book->find_added =
      std::bind_front(&AddedLayouts::Find, std::make_shared<AddedLayouts>(connection, book->ref));
  book->last_removal = answer.last_removal();
  book->all_keyed = answer.all_keyed();
  return book;
}

absl::Status AppendBookings(const std::vector<Booking>& histograms,
                            google::protobuf::RepeatedPtrField<v1::Booking>& messages) {
  for (const Booking& booking : histograms) {
    BF_RETURN_IF_ERROR(CheckText("a histogram's name", booking.name));
    // Only a checked spec can be put into a message.
    const auto layout = Layout::Create(booking.spec);
    BF_RETURN_IF_ERROR(Annotate(layout.status(), "histogram '", booking.name, "'"));
    *messages.Add() = ToProto(booking);
  }
  return absl::OkStatus();
}

BookSummary FromProto(const v1::BookSummary& message) {
  BookSummary book = {
      .ref = FromProto(message.ref()), .tasks = message.tasks(), .damage = message.damage()};
  for (const v1::BookSummary::Histogram& histogram : message.histograms()) {
    book.histograms.push_back({histogram.name(), static_cast<Storage>(histogram.storage()),
                               static_cast<Placement>(histogram.placement()), histogram.cells(),
                               histogram.bytes(), histogram.tasks()});
  }
  return book;
}

}  // namespace binfleet
