#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_FLEET_SERVICE_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_FLEET_SERVICE_H_

#include <functional>
#include <span>
#include <vector>

#include "server/coordinator/service/coordinator.h"
#include "server/coordinator/service/fill_call.h"
#include "server/rpc/service.h"

namespace binfleet {

inline constexpr char kFleetServiceName[] = "binfleet.v1.Fleet";

CallLimits CallLimitsOf(const CoordinatorOptions& options, StreamLimit* streams);
// Null unless another coordinator may take the log over.
Confirmation ConfirmationOf(Coordinator& coordinator);

// The handlers of binfleet.v1.Fleet, and the right that each needs. They only connect calls to the
// coordinator's parts.
class FleetService final : public Service {
 public:
  explicit FleetService(Coordinator& coordinator);

 private:
  absl::StatusOr<v1::Book> CreateBook(const ServerCall& call, const v1::CreateBookRequest& request);
  absl::StatusOr<v1::Book> GetBook(const ServerCall& call, const v1::GetBookRequest& request);
  void ListBooks(const CallPtr& call, const v1::ListBooksRequest& request);
  absl::StatusOr<v1::Book> ResetBook(const ServerCall& call, const v1::ResetBookRequest& request);
  absl::StatusOr<v1::DeleteBookResponse> DeleteBook(const ServerCall& call,
                                                    const v1::DeleteBookRequest& request);
  void GetBookSummary(const CallPtr& call, const v1::GetBookRequest& request);
  absl::StatusOr<v1::Book> AddHistograms(const ServerCall& call,
                                         const v1::AddHistogramsRequest& request);
  absl::StatusOr<v1::Book> RemoveHistograms(const ServerCall& call,
                                            const v1::RemoveHistogramsRequest& request);
  absl::StatusOr<v1::Book> ResetHistograms(const ServerCall& call,
                                           const v1::ResetHistogramsRequest& request);
  absl::StatusOr<v1::Book> DropLabels(const ServerCall& call, const v1::DropLabelsRequest& request);
  void Fill(const CallPtr& call, const ReceivedMessage& first);
  void FindTask(const CallPtr& call, const v1::FindTaskRequest& request);
  void ListTasks(const CallPtr& call, const v1::ListTasksRequest& request);
  void Read(const CallPtr& call, const v1::ReadRequest& request);
  void PoissonNll(const CallPtr& call, const v1::PoissonNllRequest& request);
  absl::StatusOr<v1::FleetStatus> GetStatus(const ServerCall& call,
                                            const v1::GetStatusRequest& request);
  absl::StatusOr<v1::DrainWorkerResponse> DrainWorker(const ServerCall& call,
                                                      const v1::DrainWorkerRequest& request);
  absl::StatusOr<v1::RetireWorkerResponse> RetireWorker(const ServerCall& call,
                                                        const v1::RetireWorkerRequest& request);

  using ReadBody = std::function<absl::Status(std::span<const BookPtr>, const ReadContext&,
                                              ReadScheduler::Ticket&)>;
  // The request's book, and then its others.
  template <typename Request>
  absl::StatusOr<std::vector<BookPtr>> FindBooksToRead(const ServerCall& call,
                                                       const Request& request) const;
  void ScheduleRead(const ServerCall& call, const absl::StatusOr<std::vector<BookPtr>>& books,
                    ReadBody body, std::function<void(absl::Status)> done);
  // Starts a listing once all that it may show has been synced.
  void StreamWhenSynced(const CallPtr& call, std::function<Packet()> next);

  Coordinator& coordinator_;
  BookCatalog& catalog_;
  const FillResources fill_resources_;
  StreamLimit streams_;
  // These calls wait for the disk or for workers, so they have threads of their own.
  Executor book_executor_{4};
  Executor admin_executor_{8};
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_FLEET_SERVICE_H_
