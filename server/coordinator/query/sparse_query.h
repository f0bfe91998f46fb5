#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_SPARSE_QUERY_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_SPARSE_QUERY_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/sparse/sparse_evaluator.h"
#include "server/coordinator/query/pinned_read.h"

namespace binfleet {

// What the coordinator holds for such a read, beside the requests.
uint64_t SparseQueryBytes(const Plan& plan);

// An evaluator for plans of these sums. Each shard sends the filled cells of its own part, piece
// by piece, and the coordinator merges them. The read and the sums must outlive it.
SparseEvaluator NewSparseQuery(const PinnedRead& read, std::span<const Terms> sums);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_SPARSE_QUERY_H_
