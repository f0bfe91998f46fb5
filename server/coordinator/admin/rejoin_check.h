// Compares what a worker has in its data directory with what the log expects of it.
#ifndef BINFLEET_SERVER_COORDINATOR_ADMIN_REJOIN_CHECK_H_
#define BINFLEET_SERVER_COORDINATOR_ADMIN_REJOIN_CHECK_H_

#include <map>
#include <string>
#include <vector>

#include "server/coordinator/books/book_catalog.h"
#include "server/coordinator/log/commit_log.h"

namespace binfleet {

// Refuses a worker whose shards come from another fleet, or from a later state of this one.
absl::Status CheckHistory(const worker_pb::RegisterRequest& request,
                          const std::vector<FleetRecord::Start>& starts);

struct RejoinPlan {
  std::vector<BookNumber> books;             // That the worker keeps.
  std::map<BookNumber, Gap> gaps;            // In those.
  std::map<BookNumber, std::string> damage;  // The books that cannot be made whole, and why.
};

// Refuses a worker that has less than it is known to have saved: its directory is an old copy, and
// the right one may yet be found.
absl::StatusOr<RejoinPlan> PlanRejoin(WorkerId worker, const worker_pb::RegisterRequest& request,
                                      const std::vector<Progress>& all, const BookCatalog& catalog);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_ADMIN_REJOIN_CHECK_H_
