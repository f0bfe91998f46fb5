#include "server/coordinator/query/window_query.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "server/coordinator/query/fleet_evaluator.h"
#include "server/coordinator/query/sparse_query.h"
#include "server/coordinator/query/stored_term.h"
#include "server/protocol/plan_codec.h"

namespace binfleet {
namespace {

// A number in a request, with room to grow. Requests are built one at a time.
constexpr uint64_t kMessageBytesPerNumber = 16;
// The requests to all workers are in flight at once, serialized.
constexpr uint64_t kSerializedBytesPerNumber = 8;

// What the sum takes in requests. `stored` are the read's StoredTerms.
uint64_t RequestBytes(const PinnedRead& read, std::span<const Term* const> stored,
                      const PlannedSum& sum, bool in_pieces) {
  uint64_t bytes = 0;
  for (const PlannedTerm& term : sum.terms) {
    uint64_t numbers = 3 * term.projection.bases.size();
    for (const AxisMap& axis : term.projection.axes) numbers += 4 * axis.bins.size();
    if (term.computed != nullptr) {
      bytes += numbers * (kMessageBytesPerNumber + kSerializedBytesPerNumber);
      for (const ComputedCells::Operand& operand : term.computed->operands) {
        // Its cells for one run, as much again for their way here, and its sorted ranges.
        const uint64_t cells = std::min(operand.count, 2 * kMaxComputedRun);
        bytes += 2 * cells * CellFormat::Reduced(operand.sum.storage).words() * sizeof(Word) +
                 RequestBytes(read, stored, operand.sum, true);
      }
      continue;
    }
    const TermSource& source = read.source(*stored[term.stored]);
    const uint64_t ranges = source.is_subset || in_pieces ? source.range_count : 0;
    bytes += (numbers + ranges) * kMessageBytesPerNumber +
             numbers * source.holders.size() * kSerializedBytesPerNumber;
  }
  return bytes;
}

uint64_t QueryBytes(const PinnedRead& read, std::span<const Terms> sums, const Plan& plan,
                    bool mostly_empty, bool has_operations) {
  const uint64_t words = CellFormat::Reduced(plan.storage).words();
  // As much again for the workers' parts in gRPC's buffers, or for the gross sums of a remainder.
  // Only operations can make a result that is mostly empty go by windows after all.
  const bool has_windows = !mostly_empty || has_operations;
  const uint64_t cell_bytes =
      has_windows ? 2 * std::min(plan.result.cells(), kWindowCells) * words * sizeof(Word) : 0;
  std::vector<const Term*> stored;
  for (const Terms& terms : sums) std::ranges::copy(StoredTerms(terms), std::back_inserter(stored));
  const bool has_gross_sum = std::ranges::any_of(
      plan.terms, [](const PlannedTerm& term) { return term.factors.variance < 0; });
  return std::max(cell_bytes, mostly_empty ? SparseQueryBytes(plan) : 0) +
         (has_gross_sum ? 2 : 1) *
             RequestBytes(read, stored, plan, plan.result.cells() > kWindowCells);
}

}  // namespace

uint64_t WindowQueryBytes(const PinnedRead& read, std::span<const Terms> sums, const Plan& plan) {
  return QueryBytes(read, sums, plan, IsMostlyEmpty(plan), plan.has_computed_terms());
}

uint64_t WindowQueryBytes(const PinnedRead& read, std::span<const Terms> sums,
                          const LikelihoodPlan& plan) {
  const bool mostly_empty = IsMostlyEmpty(plan);
  const bool has_operations =
      plan.observed.has_computed_terms() || plan.expected.has_computed_terms();
  return QueryBytes(read, sums, plan.observed, mostly_empty, has_operations) +
         QueryBytes(read, sums, plan.expected, mostly_empty, has_operations);
}

WindowQuery::WindowQuery(const PinnedRead& read, std::span<const Terms> sums,
                         std::span<Plan* const> plans)
    : read_(read), plans_(plans.begin(), plans.end()) {
  for (const Terms& terms : sums) {
    for (const Term* term : StoredTerms(terms)) stored_.push_back(&read.source(*term));
  }
  if (std::ranges::any_of(plans, &Plan::has_computed_terms)) {
    backend_ = cpu::OpenBackend({.threads = 1});
    evaluator_ = std::make_unique<FleetEvaluator>(read, stored_, *backend_);
    return;
  }
  for (size_t sum = 0; sum < plans.size(); ++sum) {
    for (const PlannedTerm& term : plans[sum]->terms) {
      const TermSource& source = *stored_[term.stored];
      if (source.numbers.empty()) continue;
      for (const Cut::Holder& holder : source.holders) {
        sources_.push_back({sum, &term, &holder});
        ranges_.push_back(RangesOfTerm(term, source, holder));
      }
    }
  }
}

absl::StatusOr<std::vector<Window>> WindowQuery::Windows(uint64_t step) const {
  const Shape& result = plans_[0]->result;
  if (!has_computed_terms()) return SplitIntoWindows(ranges_, result.cells(), step);
  uint64_t stored_cells = 0;
  for (const Plan* plan : plans_) {
    BF_RETURN_IF_ERROR(read_.Retry([&] { return evaluator_->FixSmallOperands(*plan); }));
    stored_cells += plan->result.stored_cells;
  }
  return WholeWindows(result.cells(), stored_cells);
}

worker_pb::Window WindowQuery::Describe(size_t sum, const Window& window, WorkerId worker) const {
  worker_pb::Window message = ToProto(*plans_[sum], window.cells);
  for (const auto& [number, ranges] : window.sources) {
    const Source& source = sources_[number];
    if (source.sum != sum || HomeOf(source).worker->id() != worker) continue;
    *message.add_terms() =
        DescribeTerm(*source.term, *stored_[source.term->stored], HomeOf(source).id, ranges);
  }
  return message;
}

PinnedRead::Job WindowQuery::NewJob(const Window& window) const {
  std::set<WorkerId> holders;
  for (const auto& [number, ranges] : window.sources)
    holders.insert(HomeOf(sources_[number]).worker->id());
  PinnedRead::Job job = {.holders = {holders.begin(), holders.end()}};
  // An all-reduce waits for every rank. That saves nothing for one cell, nor for a part of the
  // histogram that lies on one worker.
  if (IsMean(plans_[0]->storage) || window.cells.count == 1) return job;
  const bool is_whole = window.cells.count == plans_[0]->result.cells() &&
                        window.sources.size() == sources_.size() &&
                        std::ranges::none_of(stored_, &TermSource::is_subset);
  job.gpus_to_reduce = is_whole ? 1 : 2;
  return job;
}

absl::StatusOr<std::vector<Word>> WindowQuery::Fetch(size_t sum, const Window& window) const {
  std::vector<Word> words;
  BF_RETURN_IF_ERROR(read_.Retry([&] { return FetchOnce(sum, window, words); }));
  return words;
}

absl::Status WindowQuery::FetchOnce(size_t sum, const Window& window,
                                    std::vector<Word>& words) const {
  if (has_computed_terms()) {
    BF_ASSIGN_OR_RETURN(const auto cells, evaluator_->SumOrZeros(*plans_[sum], window.cells));
    words.assign(cells->data(), cells->data() + cells->words());
    return absl::OkStatus();
  }
  PinnedRead::Job job = NewJob(window);
  job.format = CellFormat::Reduced(plans_[sum]->storage);
  job.request = [&](WorkerId worker) {
    worker_pb::CollectRequest request;
    *request.mutable_window() = Describe(sum, window, worker);
    return request;
  };
  words.resize(window.cells.count * job.format.words());
  return read_.Sum(job, words);
}

}  // namespace binfleet
