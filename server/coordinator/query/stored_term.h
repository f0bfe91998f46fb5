// How the workers are asked for one stored term.
#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_STORED_TERM_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_STORED_TERM_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "core/windows.h"
#include "server/coordinator/query/term_sources.h"

namespace binfleet {

RangeSource RangesOfTerm(const PlannedTerm& term, const TermSource& source,
                         const Cut::Holder& holder);

// With `ranges`, the worker is told only of their blocks.
worker_pb::Term DescribeTerm(const PlannedTerm& term, const TermSource& source, HomeId home,
                             const std::optional<std::vector<uint64_t>>& ranges = std::nullopt);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_STORED_TERM_H_
