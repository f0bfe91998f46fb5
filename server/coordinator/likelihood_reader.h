#ifndef BINFLEET_SERVER_COORDINATOR_LIKELIHOOD_READER_H_
#define BINFLEET_SERVER_COORDINATOR_LIKELIHOOD_READER_H_

#include "server/coordinator/reading.h"

namespace binfleet {

// Works the Poisson likelihood out window by window, on one cut.
absl::StatusOr<double> ReadLikelihood(KeptBook& book, const v1::PoissonNllRequest& request,
                                      const ReadContext& context);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LIKELIHOOD_READER_H_
