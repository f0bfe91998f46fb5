#include "server/coordinator/query/fleet_evaluator.h"

#include <algorithm>

#include "core/status.h"
#include "proto/column_codec.h"
#include "server/coordinator/query/stored_term.h"
#include "server/protocol/plan_codec.h"

namespace binfleet {

FleetEvaluator::FleetEvaluator(const PinnedRead& read, std::span<const TermSource* const> sources,
                               Backend& backend)
    : Evaluator(backend, read.check()), read_(read), sources_(sources) {}

std::set<WorkerId> FleetEvaluator::FindHolders(const PlannedTerm& stored, Run window) {
  const TermSource& source = *sources_[stored.stored];
  std::set<WorkerId> holders;
  if (source.numbers.empty()) return holders;
  for (const Cut::Holder& holder : source.holders) {
    const auto [ranges, added] = sorted_ranges_.try_emplace(&holder.ranges);
    if (added) ranges->second = holder.ranges.Sorted();
    if (Reaches(RangesOfTerm(stored, source, holder), ranges->second, window))
      holders.insert(read_.HomeOf(source, holder).worker->id());
  }
  return holders;
}

HolderId FleetEvaluator::HolderOf(const PlannedTerm& stored, Run window) {
  HolderId holder = kNoHolder;
  for (const WorkerId worker : FindHolders(stored, window)) holder = JoinHolders(holder, worker);
  return holder;
}

void FleetEvaluator::AddStoredTerm(const PlannedTerm& stored, WorkerId worker,
                                   worker_pb::Window& window) const {
  const TermSource& source = *sources_[stored.stored];
  for (const Cut::Holder& holder : source.holders) {
    const ShardTable::Home& home = read_.HomeOf(source, holder);
    if (home.worker->id() == worker) *window.add_terms() = DescribeTerm(stored, source, home.id);
  }
}

absl::StatusOr<std::unique_ptr<Scratch>> FleetEvaluator::SumStored(const PlannedSum& sum,
                                                                   Run window, RunsOfTerms& runs) {
  // For each worker, the terms that it adds to: by position, and with its runs if they are
  // computed.
  std::map<WorkerId, std::map<size_t, std::vector<Run>>> work;
  for (size_t i = 0; i < sum.terms.size(); ++i) {
    if (sum.terms[i].computed == nullptr) {
      for (const WorkerId worker : FindHolders(sum.terms[i], window)) work[worker].try_emplace(i);
    }
    const auto has_one_holder = [](const ComputedRun& run) {
      return run.holder != kSeveralHolders;
    };
    for (const ComputedRun& run : runs[i]) {
      if (has_one_holder(run)) work[run.holder][i].push_back(run.cells);
    }
    std::erase_if(runs[i], has_one_holder);
  }
  if (work.empty()) return nullptr;

  PinnedRead::Job job = {.format = CellFormat::Reduced(sum.storage), .reduction = sum.reduction};
  for (const auto& [worker, terms] : work) job.holders.push_back(worker);
  if (sum.reduction != Reduction::kMaximum) job.gpus_to_reduce = 2;
  job.request = [&](WorkerId worker) {
    worker_pb::CollectRequest request;
    worker_pb::Window& message = *request.mutable_window() = ToProto(sum, window);
    if (!work.contains(worker)) return request;
    const auto write = [&](const PlannedTerm& stored, worker_pb::Window& into) {
      AddStoredTerm(stored, worker, into);
    };
    for (const auto& [position, cells] : work.at(worker)) {
      const PlannedTerm& term = sum.terms[position];
      if (term.computed == nullptr) {
        write(term, message);
      } else {
        worker_pb::Term& computed = *message.add_terms() = ToProto(term, write);
        AppendBytes(std::span(cells), *computed.mutable_runs());
      }
    }
    return request;
  };
  BF_ASSIGN_OR_RETURN(std::unique_ptr<Scratch> cells,
                      backend().NewScratch(sum.storage, window.count));
  BF_RETURN_IF_ERROR(read_.Sum(job, {cells->data(), cells->words()}));
  return cells;
}

}  // namespace binfleet
