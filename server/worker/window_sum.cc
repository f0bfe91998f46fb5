#include "server/worker/window_sum.h"

#include <utility>
#include <vector>

#include "core/status.h"
#include "kernels/evaluator.h"
#include "proto/column_codec.h"
#include "server/protocol/plan_codec.h"

namespace binfleet {
namespace {

class ShardEvaluator final : public Evaluator {
 public:
  ShardEvaluator(ShardSet& shards, Backend& backend, const CancelCheck& check,
                 std::vector<const worker_pb::Term*> stored)
      : Evaluator(backend, check), shards_(shards), stored_(std::move(stored)) {}

 private:
  HolderId HolderOf(const PlannedTerm& term, Run window) override {
    const worker_pb::Term& message = *stored_[term.stored];
    const auto shard = shards_.Find(message.home());  // SumStored reports an error.
    return !shard.ok() || (*shard)->Reaches(message, term, window) ? 1 : kNoHolder;
  }

  absl::StatusOr<std::unique_ptr<Scratch>> SumStored(const PlannedSum& sum, Run window,
                                                     RunsOfTerms& /*runs*/) override {
    BookShard::PartialSum partial = {sum, window};
    for (const PlannedTerm& term : sum.terms) {
      if (term.computed != nullptr) continue;
      const worker_pb::Term& message = *stored_[term.stored];
      BF_ASSIGN_OR_RETURN(const auto shard, shards_.Find(message.home()));
      BF_RETURN_IF_ERROR(shard->AddTerm(message, term, partial, check()));
    }
    return std::move(partial.cells);
  }

  ShardSet& shards_;
  const std::vector<const worker_pb::Term*> stored_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Scratch>> SumOwnPart(const worker_pb::Window& window,
                                                    ShardSet& shards, Backend& backend,
                                                    const CancelCheck& check) {
  std::vector<const worker_pb::Term*> stored;
  BF_ASSIGN_OR_RETURN(const PlannedSum sum, FromProto(window, stored));
  Evaluator::RunsOfTerms runs;
  for (const worker_pb::Term& term : window.terms()) {
    runs.emplace_back();
    for (const Run& run : ViewAs<Run>(term.runs())) runs.back().push_back({run});
  }
  ShardEvaluator evaluator(shards, backend, check, std::move(stored));
  BF_ASSIGN_OR_RETURN(std::unique_ptr<Scratch> cells,
                      evaluator.Sum(sum, {window.first(), window.count()}, std::move(runs)));
  if (cells != nullptr) return cells;
  return backend.NewScratch(sum.storage, window.count());
}

absl::StatusOr<SparseCells> SumOwnFilledCells(const worker_pb::Window& window, ShardSet& shards,
                                              const CancelCheck& check) {
  std::vector<const worker_pb::Term*> stored;
  BF_ASSIGN_OR_RETURN(const PlannedSum sum, FromProto(window, stored));
  if (sum.has_computed_terms() || window.count() == 0) return Invalid("a read is malformed");
  SparseSum cells(sum.storage, sum.reduction, window.first(), window.count());
  for (const PlannedTerm& term : sum.terms) {
    const worker_pb::Term& message = *stored[term.stored];
    BF_ASSIGN_OR_RETURN(const auto shard, shards.Find(message.home()));
    BF_RETURN_IF_ERROR(shard->AddTerm(message, term, cells, check));
  }
  return std::move(cells).Finish();
}

}  // namespace binfleet
