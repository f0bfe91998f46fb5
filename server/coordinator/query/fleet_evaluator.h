#ifndef BINFLEET_SERVER_COORDINATOR_QUERY_FLEET_EVALUATOR_H_
#define BINFLEET_SERVER_COORDINATOR_QUERY_FLEET_EVALUATOR_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <vector>

#include "kernels/evaluator.h"
#include "server/coordinator/query/pinned_read.h"

namespace binfleet {

// Works out sums with computed terms. A run whose operands all lie on one worker is computed there.
// For the others the workers sum the operands, and the coordinator computes the run. It is
// for use within PinnedRead::Retry.
class FleetEvaluator final : public Evaluator {
 public:
  // `backend` is a CPU's. sources[i] is that of the terms with PlannedTerm::stored i. All must
  // outlive this.
  FleetEvaluator(const PinnedRead& read, std::span<const TermSource* const> sources,
                 Backend& backend);

 private:
  HolderId HolderOf(const PlannedTerm& stored, Run window) override;
  absl::StatusOr<std::unique_ptr<Scratch>> SumStored(const PlannedSum& sum, Run window,
                                                     RunsOfTerms& runs) override;

  std::set<WorkerId> FindHolders(const PlannedTerm& stored, Run window);
  void AddStoredTerm(const PlannedTerm& stored, WorkerId worker, worker_pb::Window& window) const;

  const PinnedRead& read_;
  const std::span<const TermSource* const> sources_;
  std::map<const RangeSet*, std::vector<uint64_t>> sorted_ranges_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_QUERY_FLEET_EVALUATOR_H_
