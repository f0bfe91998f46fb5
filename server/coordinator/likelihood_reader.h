#ifndef BINFLEET_SERVER_COORDINATOR_LIKELIHOOD_READER_H_
#define BINFLEET_SERVER_COORDINATOR_LIKELIHOOD_READER_H_

#include "server/coordinator/kept_book.h"
#include "server/coordinator/merger.h"

namespace binfleet {

// Works the Poisson likelihood out window by window, on one cut.
absl::StatusOr<double> ReadLikelihood(KeptBook& book, const v1::PoissonNllRequest& request,
                                      Merger& merger, const KeepWaiting& wait);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LIKELIHOOD_READER_H_
