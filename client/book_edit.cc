// The methods of Book that edit it.
#include <random>
#include <utility>

#include "client/book.h"
#include "client/book_calls.h"
#include "core/status.h"
#include "proto/ledger_codec.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

// With a nonce, a request whose answer was lost can be sent again.
template <typename Request>
Request NewRemoval(const BookRef& book) {
  Request request;
  *request.mutable_book() = ToProto(book);
  std::random_device random;
  request.set_nonce(std::uniform_int_distribution<uint64_t>(1)(random));
  return request;
}

template <typename Request>
absl::StatusOr<Request> NewRemovalOf(const BookRef& book, const std::vector<std::string>& names) {
  auto request = NewRemoval<Request>(book);
  for (const std::string& name : names) {
    BF_RETURN_IF_ERROR(CheckText("a histogram's name", name));
    request.add_histograms(name);
  }
  return request;
}

}  // namespace

absl::StatusOr<Book> Book::Add(const std::vector<Booking>& histograms, uint64_t booker) const {
  v1::AddHistogramsRequest request;
  *request.mutable_book() = ToProto(ref());
  BF_RETURN_IF_ERROR(AppendBookings(histograms, *request.mutable_histograms()));
  request.set_booker(booker);
  BF_ASSIGN_OR_RETURN(auto description, AskForDescription(connection_, "AddHistograms", request));
  return Book(connection_, std::move(description));
}

absl::StatusOr<Book> Book::Remove(const std::vector<std::string>& histograms) const {
  BF_ASSIGN_OR_RETURN(const auto request,
                      NewRemovalOf<v1::RemoveHistogramsRequest>(ref(), histograms));
  BF_ASSIGN_OR_RETURN(auto description,
                      AskForDescription(connection_, "RemoveHistograms", request));
  return Book(connection_, std::move(description));
}

absl::StatusOr<Book> Book::Reset(const std::vector<std::string>& histograms) const {
  BF_ASSIGN_OR_RETURN(const auto request,
                      NewRemovalOf<v1::ResetHistogramsRequest>(ref(), histograms));
  BF_ASSIGN_OR_RETURN(auto description, AskForDescription(connection_, "ResetHistograms", request));
  return Book(connection_, std::move(description));
}

absl::StatusOr<Book> Book::Drop(const LabelSelection& labels) const {
  for (const auto& [axis, own] : labels) {
    BF_RETURN_IF_ERROR(CheckText("an axis's name", axis));
    for (const Label& label : own) BF_RETURN_IF_ERROR(CheckText("a label", LabelText(label)));
  }
  auto request = NewRemoval<v1::DropLabelsRequest>(ref());
  *request.mutable_axes() = ToProto(labels);
  BF_ASSIGN_OR_RETURN(auto description, AskForDescription(connection_, "DropLabels", request));
  return Book(connection_, std::move(description));
}

}  // namespace binfleet
