#include "client/fleet.h"

#include <random>
#include <utility>

#include "absl/strings/str_replace.h"
#include "client/book_calls.h"
#include "client/connection.h"
#include "core/status.h"
#include "proto/spec_codec.h"
#include "rpc/host_port.h"

namespace binfleet {
namespace {

absl::StatusOr<v1::CreateBookRequest> RequestFor(const std::string& name,
                                                 const std::vector<Booking>& histograms) {
  BF_RETURN_IF_ERROR(CheckText("the book's name", name));
  v1::CreateBookRequest request;
  request.set_name(name);
  std::random_device random;  // A generator's state would be shared with forked children.
  request.set_id(uint64_t{random()} << 32 | random());
  BF_RETURN_IF_ERROR(AppendBookings(histograms, *request.mutable_histograms()));
  return request;
}

// A call that destroys must name one generation, or repeating it could destroy the next as well.
// The fleet is always asked, so that a generation which is gone later has ended during the call.
absl::StatusOr<BookRef> Pin(const Fleet& fleet, const BookRef& ref) {
  BF_ASSIGN_OR_RETURN(const Book book, fleet.OpenBook({ref.name, ref.id, ref.generation}));
  return book.ref();
}

// A coordinator that listens on all interfaces cannot know which name reaches it.
std::string AsSeenFrom(const std::string& address, const std::string& url) {
  const std::string host = absl::StrCat("//", address.substr(0, address.rfind(':')), ":");
  return absl::StrReplaceAll(url, {{"//0.0.0.0:", host}, {"//[::]:", host}});
}

}  // namespace

absl::StatusOr<Fleet> Fleet::Connect(const std::string& address, ClientOptions options) {
  BF_ASSIGN_OR_RETURN(const std::vector<std::string> addresses, SplitAddresses(address));
  for (const std::string& one : addresses) BF_RETURN_IF_ERROR(options.credentials.CheckFor(one));
  return Fleet(std::make_shared<Connection>(address, std::move(options)));
}

const std::string& Fleet::address() const { return connection_->channels().addresses(); }

absl::StatusOr<Book> Fleet::CreateBook(const std::string& name,
                                       const std::vector<Booking>& histograms,
                                       bool exist_ok) const {
  BF_ASSIGN_OR_RETURN(v1::CreateBookRequest request, RequestFor(name, histograms));
  request.set_exist_ok(exist_ok);
  BF_ASSIGN_OR_RETURN(auto description, AskForDescription(connection_, "CreateBook", request));
  return Book(connection_, std::move(description));
}

absl::StatusOr<Book> Fleet::BeginRestore(const std::string& name,
                                         const std::vector<Booking>& histograms) const {
  BF_ASSIGN_OR_RETURN(v1::CreateBookRequest request, RequestFor(name, histograms));
  request.set_restore(true);
  BF_ASSIGN_OR_RETURN(auto description, AskForDescription(connection_, "CreateBook", request));
  return Book(connection_, std::move(description));
}

absl::StatusOr<Book> Fleet::OpenBook(const BookRef& ref) const {
  BF_RETURN_IF_ERROR(CheckText("the book's name", ref.name));
  v1::GetBookRequest request;
  *request.mutable_book() = ToProto(ref);
  BF_ASSIGN_OR_RETURN(auto description, AskForDescription(connection_, "GetBook", request));
  return Book(connection_, std::move(description));
}

absl::StatusOr<std::vector<BookSummary>> Fleet::ListBooks() const {
  std::vector<BookSummary> books;
  BF_RETURN_IF_ERROR(connection_->Retry([&](const Channel& channel) {
    books.clear();
    Call call = channel.Send("ListBooks", v1::ListBooksRequest(), connection_->wait());
    for (v1::BookSummary message; call.Read(message);) books.push_back(FromProto(message));
    return call.Finish();
  }));
  return books;
}

absl::StatusOr<BookSummary> Fleet::PeekAtBook(const BookRef& ref, absl::Duration limit) const {
  BF_RETURN_IF_ERROR(CheckText("the book's name", ref.name));
  v1::GetBookRequest request;
  *request.mutable_book() = ToProto(ref);
  v1::BookSummary answer;
  const MonotonicTime deadline = MonotonicNow() + limit;
  const CancelCheck briefly = WaitAtMost(
      limit, absl::UnavailableError("the fleet did not answer in time"), connection_->wait());
  const auto ask = [&](const Channel& channel) {
    return channel.Unary("GetBookSummary", request, answer, briefly);
  };
  const auto in_time = [deadline] { return MonotonicNow() < deadline; };
  BF_RETURN_IF_ERROR(connection_->channels().TryInTurn(ask, in_time));
  return FromProto(answer);
}

absl::StatusOr<Book> Fleet::ResetBook(const BookRef& ref) const {
  BF_ASSIGN_OR_RETURN(const BookRef old, Pin(*this, ref));
  v1::ResetBookRequest request;
  *request.mutable_book() = ToProto(old);
  bool unsure = false;
  auto description = AskForDescription(connection_, "ResetBook", request, &unsure);
  if (unsure && absl::IsFailedPrecondition(description.status())) {
    return OpenBook({old.name, old.id, old.generation + 1});
  }
  BF_RETURN_IF_ERROR(description.status());
  return Book(connection_, *std::move(description));
}

absl::Status Fleet::DeleteBook(const BookRef& ref) const {
  BF_ASSIGN_OR_RETURN(const BookRef old, Pin(*this, ref));
  v1::DeleteBookRequest request;
  *request.mutable_book() = ToProto(old);
  v1::DeleteBookResponse answer;
  bool unsure = false;
  absl::Status status = connection_->Unary("DeleteBook", request, answer, &unsure);
  if (!unsure || (!absl::IsNotFound(status) && !absl::IsFailedPrecondition(status))) return status;
  // The name may have passed to a new book. One that somebody has reset instead is still there.
  const absl::StatusOr<Book> present = OpenBook({old.name});
  const bool gone = present.ok() ? present->ref().id != old.id : absl::IsNotFound(present.status());
  return gone ? absl::OkStatus() : status;
}

absl::StatusOr<FleetStatus> Fleet::GetStatus() const {
  v1::FleetStatus answer;
  std::string lead;
  BF_RETURN_IF_ERROR(connection_->Retry([&](const Channel& channel) {
    lead = channel.address();
    return channel.Unary("GetStatus", v1::GetStatusRequest(), answer, connection_->wait());
  }));
  // The page is the lead's, and another coordinator may have answered.
  if (answer.coordinators_size() > 1) lead = answer.coordinators(0).address();
  const v1::FleetStatus::Merges& merges = answer.merges();
  const v1::FleetStatus::Fills& fills = answer.fills();
  FleetStatus status = {
      .version = answer.version(),
      .merges = {merges.nccl(), merges.grpc(), merges.nccl_ranks(), merges.nccl_error()},
      .staged_bytes = answer.staged_bytes(),
      .backlog_bytes = answer.backlog_bytes(),
      .durable = answer.durable(),
      .journal_bytes = answer.journal_bytes(),
      .fills = {fills.tasks(), fills.rows(), fills.bytes(), fills.duplicates(), fills.failures()},
      .uptime_seconds = answer.uptime_seconds(),
      .http_url = AsSeenFrom(lead, answer.http_url()),
      .checkpoint_bytes = answer.checkpoint_bytes(),
      .unloaded_bytes = answer.unloaded_bytes(),
      .database = answer.database(),
      .store = answer.store(),
      .term = answer.term(),
      .commit_lag_seconds = answer.commit_lag_seconds(),
      .fold_lag_entries = answer.fold_lag_entries()};
  for (const v1::FleetStatus::Coordinator& one : answer.coordinators()) {
    status.coordinators.push_back({one.address(), one.lead(), one.staged_bytes(),
                                   one.routed_bytes(), one.store_errors(), one.store_error()});
  }
  for (const v1::FleetStatus::Worker& worker : answer.workers()) {
    status.workers.push_back({worker.id(), worker.address(), worker.device(), worker.model(),
                              worker.memory_budget(), worker.memory_used(), worker.away(),
                              worker.draining(), worker.checkpoint_error()});
  }
  return status;
}

absl::StatusOr<uint64_t> Fleet::DrainWorker(uint32_t worker) const {
  v1::DrainWorkerRequest request;
  request.set_worker(worker);
  v1::DrainWorkerResponse answer;
  BF_RETURN_IF_ERROR(connection_->Unary("DrainWorker", request, answer));
  return answer.moved_bytes();
}

absl::StatusOr<std::vector<std::string>> Fleet::RetireWorker(uint32_t worker) const {
  v1::RetireWorkerRequest request;
  request.set_worker(worker);
  v1::RetireWorkerResponse answer;
  BF_RETURN_IF_ERROR(connection_->Unary("RetireWorker", request, answer));
  return std::vector(answer.damaged_books().begin(), answer.damaged_books().end());
}

}  // namespace binfleet
