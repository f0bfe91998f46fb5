#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_LIKELIHOOD_QUERY_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_LIKELIHOOD_QUERY_H_

#include "server/coordinator/query/pinned_read.h"

namespace binfleet {

// Works the Poisson likelihood out window by window, on one cut.
absl::StatusOr<double> ReadLikelihood(std::span<const BookPtr> books,
                                      const v1::PoissonNllRequest& request,
                                      const ReadContext& context, ReadScheduler::Ticket& ticket);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_LIKELIHOOD_QUERY_H_
