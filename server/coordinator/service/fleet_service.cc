#include "server/coordinator/service/fleet_service.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/limits.h"
#include "proto/ledger_codec.h"
#include "proto/spec_codec.h"
#include "server/coordinator/admin/drain.h"
#include "server/coordinator/books/book_description.h"
#include "server/coordinator/books/booking.h"
#include "server/coordinator/books/edit.h"
#include "server/coordinator/query/likelihood_query.h"
#include "server/coordinator/query/read_stream.h"
#include "server/coordinator/service/local_committer.h"
#include "server/rpc/answer_queue.h"

namespace binfleet {
namespace {

// Before a read has sent anything its client can simply ask again, and had better learn why soon.
// This outlasts the wait until a lost worker's shards move, under the default --worker-timeout.
constexpr absl::Duration kPostponeTimeout = absl::Seconds(10);

absl::StatusOr<v1::Book> ToAnswer(const ServerCall& call, const absl::StatusOr<BookPtr>& book,
                                  uint64_t revision = 0) {
  if (!book.ok()) return book.status();
  v1::Book answer = DescribeBook(**book, revision);
  BF_RETURN_IF_ERROR((*book)->SyncEdits());
  if (answer.ByteSizeLong() > call.max_answer_bytes()) {
    answer.clear_histograms();
    answer.set_histograms_omitted(true);
  }
  return answer;
}

absl::StatusOr<v1::Book> AnswerRemoval(const ServerCall& call, const absl::StatusOr<BookPtr>& book,
                                       BookEdit edit) {
  BF_RETURN_IF_ERROR(book.status());
  BF_ASSIGN_OR_RETURN(const uint64_t revision,
                      TakeAway(**book, std::move(edit), call.cancel_check()));
  return ToAnswer(call, book, revision);
}

absl::StatusOr<v1::FindTaskResponse> LookUpTask(const BookCatalog& catalog,
                                                const v1::FindTaskRequest& request) {
  BF_ASSIGN_OR_RETURN(const BookPtr book, catalog.Find(request.book()));
  const Attempt attempt = {FromProto(request.key()), FromProto(request.options())};
  const std::vector<std::string> names(request.histograms().begin(), request.histograms().end());
  const BookState::Locked state(*book);
  BF_RETURN_IF_ERROR(state.CheckUsable());
  BF_ASSIGN_OR_RETURN(const bool counted, state->ledger.MaySkip(attempt, names, *state->schema));
  v1::FindTaskResponse answer;
  answer.set_counted(counted);
  return answer;
}

absl::StatusOr<BookLedger::Cursor> BeginListing(const absl::StatusOr<BookPtr>& book) {
  BF_RETURN_IF_ERROR(book.status());
  const BookState::Locked state(**book);
  BF_RETURN_IF_ERROR(state.CheckUsable());
  return state->ledger.Begin(state->schema);
}

}  // namespace

CallLimits CallLimitsOf(const CoordinatorOptions& options, StreamLimit* streams) {
  return {.streams = streams,
          .request = absl::Seconds(options.read_timeout_seconds),
          .next_request = absl::Seconds(options.task_timeout_seconds),
          .answer = absl::Seconds(options.read_timeout_seconds)};
}

Confirmation ConfirmationOf(Coordinator& coordinator) {
  if (!coordinator.log->shared()) return nullptr;
  return std::bind_front(&Sequencer::WhenSynced, &coordinator.sequencer);
}

FleetService::FleetService(Coordinator& coordinator)
    : Service(kFleetServiceName, CallLimitsOf(coordinator.options, &streams_),
              ConfirmationOf(coordinator)),
      coordinator_(coordinator),
      catalog_(coordinator.catalog),
      fill_resources_{*coordinator.binner,        coordinator.spill_file,
                      coordinator.open_tasks,     coordinator.fill_executor,
                      coordinator.store_executor, coordinator.routed_bytes},
      streams_(coordinator.options.stream_limit, "the coordinator's --stream-limit") {
  constexpr RequiredRight::Scope kSomeBook = RequiredRight::Scope::kSomeBook;
  // A deposed lead must not answer. The other handlers wait for the log themselves, but for
  // GetStatus, which is wanted most while the database stalls.
  constexpr MethodOptions kConfirmed = {.confirms_first = true};
  Executor* const quick = &coordinator.fill_executor;
  Serve("CreateBook", {Right::kFill, kSomeBook}, &book_executor_, &FleetService::CreateBook,
        kConfirmed);
  Serve("GetBook", {Right::kRead}, quick, &FleetService::GetBook, kConfirmed);
  Serve("ListBooks", {Right::kRead, kSomeBook}, quick, &FleetService::ListBooks);
  Serve("ResetBook", {Right::kAdmin}, &book_executor_, &FleetService::ResetBook, kConfirmed);
  Serve("DeleteBook", {Right::kAdmin}, &book_executor_, &FleetService::DeleteBook, kConfirmed);
  Serve("GetBookSummary", {Right::kRead}, quick, &FleetService::GetBookSummary);
  Serve("AddHistograms", {Right::kFill}, &book_executor_, &FleetService::AddHistograms, kConfirmed);
  Serve("RemoveHistograms", {Right::kAdmin}, &admin_executor_, &FleetService::RemoveHistograms,
        kConfirmed);
  Serve("ResetHistograms", {Right::kAdmin}, &admin_executor_, &FleetService::ResetHistograms,
        kConfirmed);
  Serve("DropLabels", {Right::kAdmin}, &admin_executor_, &FleetService::DropLabels, kConfirmed);
  ServeBytes("Fill", {Right::kFill}, quick,
             {.streams_requests = true, .inline_bytes = kInlineFillBytes},
             std::bind_front(&FleetService::Fill, this));
  Serve("FindTask", {Right::kRead}, quick, &FleetService::FindTask);
  Serve("ListTasks", {Right::kRead}, quick, &FleetService::ListTasks);
  Serve("Read", {Right::kRead}, quick, &FleetService::Read, kConfirmed);
  Serve("PoissonNll", {Right::kRead}, quick, &FleetService::PoissonNll, kConfirmed);
  Serve("GetStatus", {Right::kRead, kSomeBook}, quick, &FleetService::GetStatus);
  Serve("DrainWorker", {Right::kAdmin}, &admin_executor_, &FleetService::DrainWorker, kConfirmed);
  Serve("RetireWorker", {Right::kAdmin}, &book_executor_, &FleetService::RetireWorker, kConfirmed);
}

absl::StatusOr<v1::Book> FleetService::CreateBook(const ServerCall& call,
                                                  const v1::CreateBookRequest& request) {
  // A restore that fails has to delete its book again.
  const Right right = request.restore() ? Right::kAdmin : Right::kFill;
  BF_RETURN_IF_ERROR(call.caller().Require(right, request.name()));
  return ToAnswer(call, catalog_.Create(request));
}

absl::StatusOr<v1::Book> FleetService::GetBook(const ServerCall& call,
                                               const v1::GetBookRequest& request) {
  return ToAnswer(call, catalog_.Find(request.book()), request.book().revision());
}

void FleetService::StreamWhenSynced(const CallPtr& call, std::function<Packet()> next) {
  Executor& executor = coordinator_.fill_executor;
  coordinator_.sequencer.WhenSynced(
      [call, &executor, next = std::move(next)](const absl::Status& synced) {
        if (!synced.ok()) return call->Finish(synced);
        executor.Post([call, &executor, next] { StreamAnswers(call, executor, next); });
      });
}

void FleetService::ListBooks(const CallPtr& call, const v1::ListBooksRequest& /*request*/) {
  const auto books = std::make_shared<std::vector<BookPtr>>(catalog_.List());
  std::erase_if(*books, [&](const BookPtr& book) {
    return !call->caller().May(Right::kRead, book->ref().name);
  });
  std::ranges::reverse(*books);
  StreamWhenSynced(call, [books]() -> Packet {
    if (books->empty()) return nullptr;
    Packet summary = Pack(SummarizeBook(*books->back()));
    books->pop_back();
    return summary;
  });
}

absl::StatusOr<v1::Book> FleetService::ResetBook(const ServerCall& call,
                                                 const v1::ResetBookRequest& request) {
  return ToAnswer(call, catalog_.Reset(request.book()));
}

absl::StatusOr<v1::DeleteBookResponse> FleetService::DeleteBook(
    const ServerCall& /*call*/, const v1::DeleteBookRequest& request) {
  BF_RETURN_IF_ERROR(catalog_.Delete(request.book()));
  return v1::DeleteBookResponse();
}

void FleetService::GetBookSummary(const CallPtr& call, const v1::GetBookRequest& request) {
  const absl::StatusOr<BookPtr> book = catalog_.Find(request.book());
  if (!book.ok()) return call->Finish(book.status());
  coordinator_.sequencer.WhenSynced(
      [call, answer = SummarizeBook(**book)](const absl::Status& synced) {
        synced.ok() ? call->Reply(answer) : call->Finish(synced);
      });
}

absl::StatusOr<v1::Book> FleetService::AddHistograms(const ServerCall& call,
                                                     const v1::AddHistogramsRequest& request) {
  BF_ASSIGN_OR_RETURN(const BookPtr book, catalog_.Find(request.book()));
  BF_ASSIGN_OR_RETURN(const std::vector<ValidatedBooking> histograms,
                      CheckBookings(request.histograms(), /*restore=*/false, coordinator_.workers));
  BF_ASSIGN_OR_RETURN(
      const uint64_t revision,
      binfleet::AddHistograms(*book, request.book().revision(), histograms, request.booker()));
  return ToAnswer(call, book, revision);
}

absl::StatusOr<v1::Book> FleetService::RemoveHistograms(
    const ServerCall& call, const v1::RemoveHistogramsRequest& request) {
  const auto& names = request.histograms();
  return AnswerRemoval(call, catalog_.Find(request.book()),
                       {.removed = {names.begin(), names.end()}, .nonce = request.nonce()});
}

absl::StatusOr<v1::Book> FleetService::ResetHistograms(const ServerCall& call,
                                                       const v1::ResetHistogramsRequest& request) {
  const auto& names = request.histograms();
  return AnswerRemoval(call, catalog_.Find(request.book()),
                       {.reset = {names.begin(), names.end()}, .nonce = request.nonce()});
}

absl::StatusOr<v1::Book> FleetService::DropLabels(const ServerCall& call,
                                                  const v1::DropLabelsRequest& request) {
  BF_ASSIGN_OR_RETURN(LabelSelection labels, FromProto(request.axes()));
  return AnswerRemoval(call, catalog_.Find(request.book()),
                       {.dropped = std::move(labels), .nonce = request.nonce()});
}

void FleetService::Fill(const CallPtr& call, const ReceivedMessage& first) {
  RunFill(
      fill_resources_,
      std::make_unique<LocalCommitter>(coordinator_, call->cancel_check(), call->has_deadline()),
      call, first);
}

void FleetService::FindTask(const CallPtr& call, const v1::FindTaskRequest& request) {
  const absl::StatusOr<v1::FindTaskResponse> answer = LookUpTask(catalog_, request);
  // A later lead may have counted the task.
  if (answer.ok() && !answer->counted() && !coordinator_.log->shared()) return call->Reply(answer);
  coordinator_.sequencer.WhenSynced([call, answer](const absl::Status& synced) {
    synced.ok() ? call->Reply(answer) : call->Finish(synced);
  });
}

void FleetService::ListTasks(const CallPtr& call, const v1::ListTasksRequest& request) {
  const absl::StatusOr<BookPtr> book = catalog_.Find(request.book());
  absl::StatusOr<BookLedger::Cursor> begun = BeginListing(book);
  if (!begun.ok()) return call->Finish(begun.status());
  const auto cursor = std::make_shared<BookLedger::Cursor>(*std::move(begun));
  cursor->entries = request.entries();
  cursor->complete_only = request.complete_only();
  StreamWhenSynced(call, [book = *book, cursor]() -> Packet {
    if (cursor->next == cursor->end) return nullptr;
    const v1::TaskKeys part = BookState::Locked(*book)->ledger.ListNext(*cursor);
    return Pack(part);
  });
}

template <typename Request>
absl::StatusOr<std::vector<BookPtr>> FleetService::FindBooksToRead(const ServerCall& call,
                                                                   const Request& request) const {
  if (request.other_books_size() > kMaxOtherBooks) {
    return Invalid("a read takes at most ", kMaxOtherBooks, " other books");
  }
  std::vector<BookPtr> books;
  BF_ASSIGN_OR_RETURN(books.emplace_back(), catalog_.Find(request.book()));
  for (const v1::BookRef& other : request.other_books()) {
    BF_RETURN_IF_ERROR(call.caller().Require(Right::kRead, other.name()));
    BF_ASSIGN_OR_RETURN(books.emplace_back(), catalog_.Find(other));
  }
  return books;
}

void FleetService::ScheduleRead(const ServerCall& call,
                                const absl::StatusOr<std::vector<BookPtr>>& books, ReadBody body,
                                std::function<void(absl::Status)> done) {
  const auto count_and_finish = [&reads = coordinator_.reads, stopwatch = Stopwatch(),
                                 done = std::move(done)](const absl::Status& status) {
    status.ok() ? reads.successes.Add(stopwatch.seconds()) : reads.failures.Add();
    done(status);
  };
  if (!books.ok()) return count_and_finish(books.status());
  const ReadContext context = coordinator_.ForReading(call.cancel_check(), call.has_deadline());
  const bool endless = context.worker_timeout == absl::InfiniteDuration();
  coordinator_.read_scheduler.Submit(
      {.book = books->front()->number(),
       .check = context.check,
       .worker_timeout =
           endless ? context.worker_timeout : std::min(context.worker_timeout, kPostponeTimeout),
       .run = [books = *books, context, body = std::move(body)](
                  ReadScheduler::Ticket& ticket) { return body(books, context, ticket); },
       .done = count_and_finish});
}

void FleetService::Read(const CallPtr& call, const v1::ReadRequest& request) {
  const auto answers =
      std::make_shared<AnswerQueue>(call, coordinator_.spill_file, coordinator_.fill_executor);
  const ReadOutput output = {call->max_answer_bytes(),
                             std::bind_front(&AnswerQueue::Push, answers)};
  const auto body = [request, output](std::span<const BookPtr> books, const ReadContext& context,
                                      ReadScheduler::Ticket& ticket) {
    return ReadBook(books, request, context, ticket, output);
  };
  ScheduleRead(*call, FindBooksToRead(*call, request), body,
               std::bind_front(&AnswerQueue::Close, answers));
}

void FleetService::PoissonNll(const CallPtr& call, const v1::PoissonNllRequest& request) {
  const auto answer = std::make_shared<v1::PoissonNllResponse>();
  const auto body = [request, answer](std::span<const BookPtr> books, const ReadContext& context,
                                      ReadScheduler::Ticket& ticket) -> absl::Status {
    BF_ASSIGN_OR_RETURN(const double value, ReadLikelihood(books, request, context, ticket));
    answer->set_value(value);
    return absl::OkStatus();
  };
  ScheduleRead(*call, FindBooksToRead(*call, request), body,
               [call, answer](const absl::Status& status) {
                 status.ok() ? call->Reply(*answer) : call->Finish(status);
               });
}

absl::StatusOr<v1::FleetStatus> FleetService::GetStatus(const ServerCall& /*call*/,
                                                        const v1::GetStatusRequest& /*request*/) {
  return coordinator_.Describe();
}

absl::StatusOr<v1::DrainWorkerResponse> FleetService::DrainWorker(
    const ServerCall& call, const v1::DrainWorkerRequest& request) {
  BF_ASSIGN_OR_RETURN(const uint64_t bytes, Drain(request.worker(), coordinator_.shards,
                                                  coordinator_.membership, call.cancel_check()));
  v1::DrainWorkerResponse answer;
  answer.set_moved_bytes(bytes);
  return answer;
}

absl::StatusOr<v1::RetireWorkerResponse> FleetService::RetireWorker(
    const ServerCall& /*call*/, const v1::RetireWorkerRequest& request) {
  BF_ASSIGN_OR_RETURN(const auto books, coordinator_.membership.Retire(request.worker()));
  v1::RetireWorkerResponse answer;
  answer.mutable_damaged_books()->Add(books.begin(), books.end());
  return answer;
}

}  // namespace binfleet
