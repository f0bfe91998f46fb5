// The coordinator's RPC handlers, and the right that each needs. They only connect calls to its
// parts.
#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_FLEET_SERVICE_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_FLEET_SERVICE_H_

#include <type_traits>

#include "proto/ledger_codec.h"
#include "proto/spec_codec.h"
#include "server/coordinator/admin/drain.h"
#include "server/coordinator/query/likelihood_query.h"
#include "server/coordinator/query/read_stream.h"
#include "server/coordinator/service/coordinator.h"
#include "server/rpc/service.h"

namespace binfleet {

inline CallLimits LimitsOf(const CoordinatorOptions& options, StreamLimit* streams) {
  return {.streams = streams,
          .request = absl::Seconds(options.read_timeout_seconds),
          .next_request = absl::Seconds(options.task_timeout_seconds),
          .answer = absl::Seconds(options.read_timeout_seconds)};
}

class FleetService final : public Service {
 public:
  FleetService(Coordinator& coordinator, Authenticator& authenticator)
      : Service("binfleet.v1.Fleet", authenticator, LimitsOf(coordinator.options, &streams_)),
        coordinator_(coordinator),
        catalog_(coordinator.catalog),
        streams_(coordinator.options.stream_limit, "the coordinator's --stream-limit") {
    constexpr RequiredRight::Scope kSomeBook = RequiredRight::Scope::kSomeBook;
    Serve("CreateBook", {Right::kFill, kSomeBook}, &FleetService::CreateBook);
    Serve("GetBook", {Right::kRead}, &FleetService::GetBook);
    Serve("ListBooks", {Right::kRead, kSomeBook}, &FleetService::ListBooks);
    Serve("ResetBook", {Right::kAdmin}, &FleetService::ResetBook);
    Serve("DeleteBook", {Right::kAdmin}, &FleetService::DeleteBook);
    Serve("Fill", {Right::kFill}, &FleetService::Fill);
    Serve("FindTask", {Right::kRead}, &FleetService::FindTask);
    Serve("ListTasks", {Right::kRead}, &FleetService::ListTasks);
    Serve("Read", {Right::kRead}, &FleetService::Read);
    Serve("PoissonNll", {Right::kRead}, &FleetService::PoissonNll);
    Serve("GetStatus", {Right::kRead, kSomeBook}, &FleetService::GetStatus);
    Serve("DrainWorker", {Right::kAdmin}, &FleetService::DrainWorker);
    Serve("RetireWorker", {Right::kAdmin}, &FleetService::RetireWorker);
  }

 private:
  absl::StatusOr<v1::Book> CreateBook(const Rpc& rpc, const v1::CreateBookRequest& request) {
    // A restore that fails has to delete its book again.
    const Right right = request.restore() ? Right::kAdmin : Right::kFill;
    BF_RETURN_IF_ERROR(rpc.caller().Require(right, request.name()));
    return Describe(catalog_.Create(request));
  }

  absl::StatusOr<v1::Book> GetBook(const Rpc& /*rpc*/, const v1::GetBookRequest& request) {
    return Describe(catalog_.Find(request.book()));
  }

  absl::Status ListBooks(const Rpc& rpc, const v1::ListBooksRequest& /*request*/,
                         const Send<v1::BookSummary>& send) {
    for (const BookPtr& book : catalog_.List()) {
      if (!rpc.caller().May(Right::kRead, book->ref().name)) continue;
      BF_RETURN_IF_ERROR(send(book->Summarize()));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<v1::Book> ResetBook(const Rpc& /*rpc*/, const v1::ResetBookRequest& request) {
    return Describe(catalog_.Reset(request.book()));
  }

  absl::StatusOr<v1::DeleteBookResponse> DeleteBook(const Rpc& /*rpc*/,
                                                    const v1::DeleteBookRequest& request) {
    BF_RETURN_IF_ERROR(catalog_.Delete(request.book()));
    return v1::DeleteBookResponse();
  }

  absl::StatusOr<v1::FillResponse> Fill(const Rpc& rpc, const Receive<v1::FillRequest>& receive) {
    v1::FillRequest first;
    receive(first);  // It has arrived already.
    if (first.task().restore() != v1::Task::RESTORE_NONE) {
      BF_RETURN_IF_ERROR(rpc.caller().Require(Right::kAdmin, first.task().book().name()));
    }
    const CancelCheck wait = rpc.wait();
    return coordinator_.staging.RunTask(
        std::move(first), {receive, wait, coordinator_.ForFilling(wait, rpc.has_deadline())});
  }

  absl::StatusOr<v1::FindTaskResponse> FindTask(const Rpc& /*rpc*/,
                                                const v1::FindTaskRequest& request) {
    BF_ASSIGN_OR_RETURN(const BookPtr book, catalog_.Find(request.book()));
    const Attempt attempt = {FromProto(request.key()), FromProto(request.options())};
    const std::vector<std::string> names(request.histograms().begin(), request.histograms().end());
    BF_ASSIGN_OR_RETURN(const bool counted, book->MaySkip(attempt, names));
    v1::FindTaskResponse answer;
    answer.set_counted(counted);
    return answer;
  }

  absl::Status ListTasks(const Rpc& /*rpc*/, const v1::ListTasksRequest& request,
                         const Send<v1::TaskKeys>& send) {
    BF_ASSIGN_OR_RETURN(const BookPtr book, catalog_.Find(request.book()));
    BF_ASSIGN_OR_RETURN(const size_t size, book->LedgerSize());
    return ReadLedger(*book, size, request.entries(), send);
  }

  absl::Status Read(const Rpc& rpc, const v1::ReadRequest& request,
                    const Send<v1::ReadResponse>& send) {
    return CountRead([&]() -> absl::Status {
      BF_ASSIGN_OR_RETURN(const BookPtr book, catalog_.Find(request.book()));
      return ReadBook(*book, request, ContextOf(rpc), send);
    });
  }

  absl::StatusOr<v1::PoissonNllResponse> PoissonNll(const Rpc& rpc,
                                                    const v1::PoissonNllRequest& request) {
    return CountRead([&]() -> absl::StatusOr<v1::PoissonNllResponse> {
      BF_ASSIGN_OR_RETURN(const BookPtr book, catalog_.Find(request.book()));
      BF_ASSIGN_OR_RETURN(const double value, ReadLikelihood(*book, request, ContextOf(rpc)));
      v1::PoissonNllResponse answer;
      answer.set_value(value);
      return answer;
    });
  }

  absl::StatusOr<v1::FleetStatus> GetStatus(const Rpc& /*rpc*/,
                                            const v1::GetStatusRequest& /*request*/) {
    return coordinator_.Describe();
  }

  absl::StatusOr<v1::DrainWorkerResponse> DrainWorker(const Rpc& rpc,
                                                      const v1::DrainWorkerRequest& request) {
    BF_ASSIGN_OR_RETURN(const uint64_t bytes,
                        Drain(request.worker(), coordinator_, ContextOf(rpc)));
    v1::DrainWorkerResponse answer;
    answer.set_moved_bytes(bytes);
    return answer;
  }

  absl::StatusOr<v1::RetireWorkerResponse> RetireWorker(const Rpc& /*rpc*/,
                                                        const v1::RetireWorkerRequest& request) {
    BF_ASSIGN_OR_RETURN(const auto books, coordinator_.registry.Retire(request.worker()));
    v1::RetireWorkerResponse answer;
    answer.mutable_damaged_books()->Add(books.begin(), books.end());
    return answer;
  }

  template <typename Body>
  std::invoke_result_t<Body> CountRead(const Body& read) {
    const Stopwatch stopwatch;
    auto result = read();
    if (result.ok()) {
      coordinator_.reads.successes.Add(stopwatch.seconds());
    } else {
      coordinator_.reads.failures.Add();
    }
    return result;
  }

  ReadContext ContextOf(const Rpc& rpc) {
    return coordinator_.ForReading(rpc.wait(), rpc.has_deadline());
  }

  static absl::StatusOr<v1::Book> Describe(const absl::StatusOr<BookPtr>& book) {
    if (!book.ok()) return book.status();
    return (*book)->Describe();
  }

  Coordinator& coordinator_;
  BookCatalog& catalog_;
  StreamLimit streams_;
};

// Its calls do not count towards the --stream-limit, so clients cannot keep heartbeats out.
class RegistryService final : public Service {
 public:
  RegistryService(Coordinator& coordinator, Authenticator& authenticator)
      : Service("binfleet.worker.v1.Registry", authenticator,
                LimitsOf(coordinator.options, nullptr)),
        registry_(coordinator.registry) {
    Serve("Register", {Right::kWorker}, &RegistryService::Register);
    Serve("Heartbeat", {Right::kWorker}, &RegistryService::Heartbeat);
    Serve("Leave", {Right::kWorker}, &RegistryService::Leave);
  }

 private:
  absl::StatusOr<worker_pb::Welcome> Register(const Rpc& /*rpc*/,
                                              const worker_pb::RegisterRequest& request) {
    return registry_.Register(request);
  }

  absl::StatusOr<worker_pb::Done> Heartbeat(const Rpc& /*rpc*/,
                                            const worker_pb::Membership& request) {
    BF_RETURN_IF_ERROR(registry_.Heartbeat(request));
    return worker_pb::Done();
  }

  absl::StatusOr<worker_pb::Done> Leave(const Rpc& /*rpc*/, const worker_pb::Membership& request) {
    registry_.Leave(request);
    return worker_pb::Done();
  }

  Registry& registry_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_FLEET_SERVICE_H_
