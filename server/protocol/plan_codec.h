// The worker protocol's reads, to and from planned sums.
#ifndef BINFLEET_SERVER_PROTOCOL_PLAN_CODEC_H_
#define BINFLEET_SERVER_PROTOCOL_PLAN_CODEC_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/layout.h"
#include "core/planned_sum.h"
#include "server/protocol/messages.h"

namespace binfleet {

// Leaves the source, the blocks and their bases to the caller.
worker_pb::Term ToProto(const PlannedTerm& term);

// Without terms.
worker_pb::Window ToProto(const PlannedSum& sum, Run window);

// Adds a stored term to the window, unless the worker that is asked has none of its cells.
using StoredTermWriter =
    absl::FunctionRef<void(const PlannedTerm& stored, worker_pb::Window& window)>;

// A computed term, with all that is behind it.
worker_pb::Term ToProto(const PlannedTerm& term, StoredTermWriter write);

// A stored term's projection has the bases of just the blocks that its message lists. That message
// is appended to `stored`, where PlannedTerm::stored finds it.
absl::StatusOr<PlannedSum> FromProto(const worker_pb::Window& message,
                                     std::vector<const worker_pb::Term*>& stored);

// Checks that a stored term fits its histogram.
absl::Status CheckTerm(const worker_pb::Term& message, const Projection& projection,
                       const Layout& layout);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_PROTOCOL_PLAN_CODEC_H_
