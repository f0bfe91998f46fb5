// How the workers are asked for one stored term.
#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_STORED_TERM_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_STORED_TERM_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "core/windows.h"
#include "server/coordinator/query/term_sources.h"

namespace binfleet {

TileSource TilesOfTerm(const PlannedTerm& term, const TermSource& source,
                       const Cut::Holder& holder);

// With `tiles`, the worker looks at no others, and is told only of their blocks.
worker_pb::Term DescribeTerm(const PlannedTerm& term, const TermSource& source, HomeId home,
                             const std::optional<std::vector<uint64_t>>& tiles = std::nullopt);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_STORED_TERM_H_
