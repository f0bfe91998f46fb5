#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_LABEL_FILTERS_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_LABEL_FILTERS_H_

#include <span>
#include <vector>

#include "server/coordinator/placement/block_directory.h"

namespace binfleet {

// Finds the labels of growing axes that each term of a sum depends on. Planning the sum on only
// those labels gives the same result, or the same error, as planning it on all of them.
// layouts[i] is the booked layout of terms[i], or null if that is an operation.
std::vector<LabelFilters> FindLabelFilters(std::span<const Term> terms,
                                           std::span<const Layout* const> layouts);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_LABEL_FILTERS_H_
