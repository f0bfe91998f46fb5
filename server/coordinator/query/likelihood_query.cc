#include "server/coordinator/query/likelihood_query.h"

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/selection_codec.h"
#include "server/coordinator/query/sparse_query.h"
#include "server/coordinator/query/window_query.h"

namespace binfleet {
namespace {

// A round ends at either limit. The first keeps a call short, since a lost worker repeats the
// round. The second keeps the requests within the memory that is reserved for a window's cells.
constexpr int kWindowsPerCall = 128;
constexpr size_t kRoundBytes = size_t{1} << 18;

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
class LikelihoodSum {
 public:
  LikelihoodSum(const PinnedRead& read, const WindowQuery& query, const LikelihoodPlan& plan)
      : read_(read), query_(query), plan_(plan) {}

  absl::StatusOr<double> Sum(std::span<const Window> windows) const {
    Compensated total;
    for (size_t done = 0; done < windows.size();) {
      Round round;
      BF_RETURN_IF_ERROR(read_.Retry([&]() -> absl::Status {
        round = PlanRound(windows.subspan(done));
        BF_ASSIGN_OR_RETURN(round.sum, SumOnOwners(round));
        return absl::OkStatus();
      }));
      total.Add(round.sum);
      done += round.windows;
      for (const Window* window : round.shared) {
        Compensated part;
        BF_RETURN_IF_ERROR(read_.Retry([&]() -> absl::Status {
          BF_ASSIGN_OR_RETURN(part, SumShared(*window));
          return absl::OkStatus();
        }));
        total.Add(part);
      }
    }
    return total.Rounded();
  }

 private:
  using Cell = std::array<Word, 2>;  // Reduced Double.

  // Consecutive windows. Each worker gets all that are its alone in one call.
  struct Round {
    size_t windows = 0;
    std::map<WorkerId, worker_pb::CollectRequest> requests;
    std::vector<const Window*> shared;
    Compensated sum;  // Of the requests.
  };

  // Returns how many bytes that added.
  size_t AddWindow(const Window& window, WorkerId worker,
                   worker_pb::CollectRequest& request) const {
    worker_pb::Likelihood& likelihood = *request.mutable_likelihood();
    if (likelihood.observed().empty()) {
      AppendBytes(std::span(plan_.counted), *likelihood.mutable_counted());
    }
    const auto& observed = *likelihood.add_observed() = query_.Describe(0, window, worker);
    const auto& expected = *likelihood.add_expected() = query_.Describe(1, window, worker);
    return observed.ByteSizeLong() + expected.ByteSizeLong();
  }

  Round PlanRound(std::span<const Window> windows) const {
    Round round;
    size_t bytes = 0;
    for (const Window& window : windows) {
      ++round.windows;
      const std::vector<WorkerId> holders = query_.NewJob(window).holders;
      if (holders.size() != 1) {
        round.shared.push_back(&window);
        continue;
      }
      worker_pb::CollectRequest& request = round.requests[holders[0]];
      bytes += AddWindow(window, holders[0], request);
      if (bytes >= kRoundBytes || request.likelihood().observed_size() >= kWindowsPerCall) break;
    }
    return round;
  }

  absl::StatusOr<Compensated> SumOnOwners(const Round& round) const {
    PinnedRead::Job job = {.request = [&](WorkerId worker) { return round.requests.at(worker); },
                           .format = CellFormat::Reduced(Storage::kDouble)};
    for (const auto& [worker, request] : round.requests) job.holders.push_back(worker);
    Cell total{};
    BF_RETURN_IF_ERROR(read_.Sum(job, total));
    return NumberOf(Storage::kDouble, total.data(), 0);
  }

  absl::StatusOr<Compensated> SumShared(const Window& window) const {
    if (!query_.has_computed_terms()) {
      PinnedRead::Job job = query_.NewJob(window);
      job.format = CellFormat::Reduced(Storage::kDouble);
      job.request = [&](WorkerId worker) {
        worker_pb::CollectRequest request;
        AddWindow(window, worker, request);
        return request;
      };
      Cell total{};
      BF_ASSIGN_OR_RETURN(const bool done, read_.AllReduce(job, total));
      if (done) return NumberOf(Storage::kDouble, total.data(), 0);
    }
    BF_ASSIGN_OR_RETURN(const std::vector<Word> observed, query_.Fetch(0, window));
    BF_ASSIGN_OR_RETURN(const std::vector<Word> expected, query_.Fetch(1, window));
    return SumNll(plan_.observed.result.layout->storage(), observed,
                  plan_.expected.result.layout->storage(), expected, plan_.counted,
                  window.cells.first);
  }

  const PinnedRead& read_;
  const WindowQuery& query_;
  const LikelihoodPlan& plan_;
};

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
  BF_RETURN_IF_ERROR(read->ReserveMemory(ticket, WindowQueryBytes(*read, sums, plan)));

  if (IsMostlyEmpty(plan)) {
    BF_ASSIGN_OR_RETURN(const std::optional<double> sum, NewSparseQuery(*read, sums).SumNll(plan));
    if (sum) return *sum;
  }

  const WindowQuery query(*read, sums, std::array{&plan.observed, &plan.expected});
  BF_ASSIGN_OR_RETURN(const std::vector<Window> windows,
                      query.Windows(WindowStep(*read, observed[0], plan.observed.terms[0])));
  return LikelihoodSum(*read, query, plan).Sum(windows);
}

}  // namespace binfleet
