#include "server/coordinator/query/likelihood_query.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/selection_codec.h"
#include "server/coordinator/query/sparse_query.h"
#include "server/coordinator/query/window_query.h"

namespace binfleet {
namespace {

// Whole histograms of one size have their ranges in the same shards. Windows no larger than a
// range then each lie on one.
uint64_t WindowStep(const PinnedRead& read, const Term& term, const PlannedTerm& planned) {
  if (planned.computed != nullptr) return kWindowCells;
  const RangeAssigner& ranges = read.source(term).histogram->ranges;
  if (!ranges.is_colocated() || !planned.projection.keeps_offsets()) return kWindowCells;
  return std::min(kWindowCells, uint64_t{1} << ranges.range_shift());
}

// The likelihood is not linear, so both sides of a window must first be fully summed in one place:
// on their only worker, on the first rank of an all-reduce, or else here.
absl::StatusOr<Compensated> SumWindow(const PinnedRead& read, const WindowQuery& query,
                                      const LikelihoodPlan& plan, const Window& window) {
  PinnedRead::Job job = query.NewJob(window);
  job.format = CellFormat::Reduced(Storage::kDouble);
  job.request = [&](WorkerId worker) {
    worker_pb::CollectRequest request;
    worker_pb::Likelihood& likelihood = *request.mutable_likelihood();
    *likelihood.mutable_observed() = query.Describe(0, window, worker);
    *likelihood.mutable_expected() = query.Describe(1, window, worker);
    AppendBytes(std::span(plan.counted), *likelihood.mutable_counted());
    return request;
  };
  std::array<Word, 2> total{};
  bool done = job.holders.size() == 1;
  if (done) {
    job.gpus_to_reduce = SIZE_MAX;
    BF_RETURN_IF_ERROR(read.Sum(job, total));
  } else if (!query.has_computed_terms()) {
    BF_ASSIGN_OR_RETURN(done, read.AllReduce(job, total));
  }
  if (done) return NumberOf(Storage::kDouble, total.data(), 0);
  BF_ASSIGN_OR_RETURN(const std::vector<Word> observed, query.Fetch(0, window));
  BF_ASSIGN_OR_RETURN(const std::vector<Word> expected, query.Fetch(1, window));
  return SumNll(plan.observed.result.layout->storage(), observed,
                plan.expected.result.layout->storage(), expected, plan.counted, window.cells.first);
}

}  // namespace

absl::StatusOr<double> ReadLikelihood(std::span<const BookPtr> books,
                                      const v1::PoissonNllRequest& request,
                                      const ReadContext& context, ReadScheduler::Ticket& ticket) {
  std::vector<Terms> sums(2);
  Terms& observed = sums[0];
  Terms& expected = sums[1];
  BF_ASSIGN_OR_RETURN(observed, FromProto(request.observed()));
  BF_ASSIGN_OR_RETURN(expected, FromProto(request.expected()));
  BF_ASSIGN_OR_RETURN(const auto read,
                      PinnedRead::Open(WithRevisions(books, request), sums, context, ticket));
  std::vector<const Shape*> shapes = read->Shapes(observed);
  for (const Shape* shape : read->Shapes(expected)) shapes.push_back(shape);
  BF_ASSIGN_OR_RETURN(LikelihoodPlan plan,
                      PlanLikelihood(observed, expected, shapes, request.flow()));
  BF_RETURN_IF_ERROR(read->ReserveMemory(ticket, WindowQueryBytes(*read, sums, plan.observed) +
                                                     WindowQueryBytes(*read, sums, plan.expected)));

  if (IsMostlyEmpty(plan)) {
    BF_ASSIGN_OR_RETURN(const std::optional<double> sum, NewSparseQuery(*read, sums).SumNll(plan));
    if (sum) return *sum;
  }

  const WindowQuery query(*read, sums, std::array{&plan.observed, &plan.expected});
  BF_ASSIGN_OR_RETURN(const std::vector<Window> windows,
                      query.Windows(WindowStep(*read, observed[0], plan.observed.terms[0])));
  Compensated total;
  for (const Window& window : windows) {
    Compensated part;
    BF_RETURN_IF_ERROR(read->Retry([&, &pinned = *read]() -> absl::Status {
      BF_ASSIGN_OR_RETURN(part, SumWindow(pinned, query, plan, window));
      return absl::OkStatus();
    }));
    total.Add(part);
  }
  return total.Rounded();
}

}  // namespace binfleet
