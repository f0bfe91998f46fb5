// The coordinator's RPC handlers. They only connect gRPC's streams and statuses to its parts.
#ifndef BINFLEET_SERVER_COORDINATOR_SERVICES_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICES_H_

#include "binfleet/v1/fleet.grpc.pb.h"
#include "binfleet/worker/v1/worker.grpc.pb.h"
#include "core/status.h"
#include "proto/spec_codec.h"
#include "server/coordinator/coordinator.h"
#include "server/coordinator/likelihood_reader.h"
#include "server/coordinator/reader.h"
#include "server/coordinator/watchdog.h"
#include "server/serving.h"

namespace binfleet {

class FleetService final : public v1::Fleet::Service {
 public:
  using Context = grpc::ServerContext;

  FleetService(Coordinator& coordinator, Watchdog& watchdog)
      : coordinator_(coordinator), catalog_(coordinator.catalog), watchdog_(watchdog) {}

  grpc::Status CreateBook(Context* /*context*/, const v1::CreateBookRequest* request,
                          v1::Book* answer) override {
    return Describe(catalog_.Create(*request), answer);
  }

  grpc::Status GetBook(Context* /*context*/, const v1::GetBookRequest* request,
                       v1::Book* answer) override {
    return Describe(catalog_.Find(request->book()), answer);
  }

  grpc::Status ListBooks(Context* context, const v1::ListBooksRequest* /*request*/,
                         grpc::ServerWriter<v1::BookSummary>* writer) override {
    const Sink<v1::BookSummary> sink = SinkOf(context, writer);
    for (const BookPtr& book : catalog_.List()) {
      if (const absl::Status sent = sink(book->Summarize()); !sent.ok()) return ToGrpc(sent);
    }
    return grpc::Status::OK;
  }

  grpc::Status ResetBook(Context* /*context*/, const v1::ResetBookRequest* request,
                         v1::Book* answer) override {
    return Describe(catalog_.Reset(request->book()), answer);
  }

  grpc::Status DeleteBook(Context* /*context*/, const v1::DeleteBookRequest* request,
                          v1::DeleteBookResponse* /*answer*/) override {
    return ToGrpc(catalog_.Delete(request->book()));
  }

  grpc::Status Fill(Context* context, grpc::ServerReader<v1::FillRequest>* reader,
                    v1::FillResponse* answer) override {
    const absl::Duration limit = absl::Seconds(coordinator_.options.task_timeout_seconds);
    const auto source = [&](v1::FillRequest& request) {
      return watchdog_.Guard(context, limit, [&] { return reader->Read(&request); });
    };
    return Answer(coordinator_.staging.RunTask(source, WhileCalled(context)), answer);
  }

  grpc::Status FindTask(Context* /*context*/, const v1::FindTaskRequest* request,
                        v1::FindTaskResponse* answer) override {
    return WithBook(request->book(), [&](const KeptBook& book) -> absl::Status {
      BF_ASSIGN_OR_RETURN(const auto standing, book.StandingOf({{FromProto(request->key())}}));
      answer->set_counted(standing != Ledger::Standing::kNew);
      return absl::OkStatus();
    });
  }

  grpc::Status ListTasks(Context* context, const v1::ListTasksRequest* request,
                         grpc::ServerWriter<v1::TaskKeys>* writer) override {
    return WithBook(request->book(), [&](const KeptBook& book) -> absl::Status {
      BF_ASSIGN_OR_RETURN(const size_t size, book.LedgerSize());
      return ReadLedger(book, size, SinkOf(context, writer));
    });
  }

  grpc::Status Read(Context* context, const v1::ReadRequest* request,
                    grpc::ServerWriter<v1::ReadResponse>* writer) override {
    return WithBook(request->book(), [&](KeptBook& book) {
      return ReadBook(book, *request, coordinator_.merger, SinkOf(context, writer),
                      WhileCalled(context));
    });
  }

  grpc::Status PoissonNll(Context* context, const v1::PoissonNllRequest* request,
                          v1::PoissonNllResponse* answer) override {
    return WithBook(request->book(), [&](KeptBook& book) -> absl::Status {
      BF_ASSIGN_OR_RETURN(const double value, ReadLikelihood(book, *request, coordinator_.merger,
                                                             WhileCalled(context)));
      answer->set_value(value);
      return absl::OkStatus();
    });
  }

  grpc::Status GetStatus(Context* /*context*/, const v1::GetStatusRequest* /*request*/,
                         v1::FleetStatus* answer) override {
    *answer = coordinator_.Describe();
    return grpc::Status::OK;
  }

 private:
  static grpc::Status Describe(const absl::StatusOr<BookPtr>& book, v1::Book* answer) {
    if (book.ok()) *answer = (*book)->Describe();
    return ToGrpc(book.status());
  }

  template <typename Action>
  grpc::Status WithBook(const v1::BookRef& ref, const Action& action) {
    const absl::StatusOr<BookPtr> book = catalog_.Find(ref);
    return ToGrpc(book.ok() ? action(**book) : book.status());
  }

  template <typename Message>
  Sink<Message> SinkOf(Context* context, grpc::ServerWriter<Message>* writer) {
    return [this, context, writer](const Message& message) {
      const absl::Duration limit = absl::Seconds(coordinator_.options.read_timeout_seconds);
      const bool sent = watchdog_.Guard(context, limit, [&] { return writer->Write(message); });
      return sent ? absl::OkStatus() : CallerLeft();
    };
  }

  Coordinator& coordinator_;
  Catalog& catalog_;
  Watchdog& watchdog_;
};

class RegistryService final : public wire::Registry::Service {
 public:
  explicit RegistryService(Registry& registry) : registry_(registry) {}

  grpc::Status Register(grpc::ServerContext* /*context*/, const wire::RegisterRequest* request,
                        wire::Membership* answer) override {
    return Answer(registry_.Register(*request), answer);
  }

  grpc::Status Heartbeat(grpc::ServerContext* /*context*/, const wire::Membership* request,
                         wire::Done* /*answer*/) override {
    return ToGrpc(registry_.Heartbeat(*request));
  }

  grpc::Status Leave(grpc::ServerContext* /*context*/, const wire::Membership* request,
                     wire::Done* /*answer*/) override {
    registry_.Leave(*request);
    return grpc::Status::OK;
  }

 private:
  Registry& registry_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICES_H_
