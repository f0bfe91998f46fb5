#include "server/coordinator/reading.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/status.h"

namespace binfleet {
namespace {

// A plan counts the committed blocks, and workers know them by the fleet's numbers.
std::vector<uint64_t> ByNumber(std::span<const uint64_t> bases, std::span<const uint64_t> numbers) {
  std::vector<uint64_t> by_number(numbers.empty() ? 0 : numbers.back() + 1, kDropped);
  for (size_t i = 0; i < numbers.size(); ++i) by_number[numbers[i]] = bases[i];
  return by_number;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Reading>> Reading::Open(KeptBook& book, std::span<const Terms> sums,
                                                       Merger& merger, KeepWaiting wait) {
  std::set<uint32_t> indices;
  for (const Terms& terms : sums) {
    for (const Term& term : terms) {
      BF_ASSIGN_OR_RETURN(const KeptHistogram* histogram, book.Find(term.selection.histogram));
      indices.insert(histogram->index);
    }
  }
  BF_ASSIGN_OR_RETURN(Cut cut, book.TakeCut(indices));
  std::unique_ptr<Reading> reading(new Reading(book, std::move(cut), merger, std::move(wait)));
  for (const auto& [index, histogram] : reading->cut_.histograms) {
    for (const Cut::Holder& holder : histogram.holders) {
      BF_RETURN_IF_ERROR(reading->cut_.hold->Await(holder.member->id(), reading->wait_));
    }
  }
  return reading;
}

Reading::Reading(KeptBook& book, Cut cut, Merger& merger, KeepWaiting wait)
    : book_(book), cut_(std::move(cut)), merger_(merger), wait_(book.WhileWhole(std::move(wait))) {}

const KeptHistogram& Reading::histogram(const Term& term) const {
  return **book_.Find(term.selection.histogram);
}

const Cut::Histogram& Reading::cut(const Term& term) const {
  return cut_.histograms.at(histogram(term).index);
}

std::vector<const Shape*> Reading::Shapes(const Terms& terms) const {
  std::vector<const Shape*> shapes;
  for (const Term& term : terms) shapes.push_back(&cut(term).blocks.shape);
  return shapes;
}

wire::CollectRequest Reading::NewRequest() const {
  wire::CollectRequest request;
  request.set_book(book_.number());
  return request;
}

// A book that was closed or damaged meanwhile may have given anything, so that is checked last.
absl::Status Reading::Sum(const Merger::Job& job, std::span<Word> sum) const {
  absl::Status status = merger_.Sum(job, sum, wait_);
  BF_RETURN_IF_ERROR(wait_());
  return status;
}

absl::StatusOr<bool> Reading::AllReduce(const Merger::Job& job, std::span<Word> sum) const {
  absl::StatusOr<bool> done = merger_.AllReduce(job, sum, wait_);
  BF_RETURN_IF_ERROR(wait_());
  return done;
}

Summation::Summation(const Reading& reading, std::span<const Terms> sums,
                     std::span<Plan* const> plans)
    : reading_(reading) {
  for (size_t sum = 0; sum < sums.size(); ++sum) {
    results_.push_back(&plans[sum]->result);
    for (size_t i = 0; i < sums[sum].size(); ++i) {
      const Cut::Histogram& cut = reading.cut(sums[sum][i]);
      PlannedTerm& term = plans[sum]->terms[i];
      term.projection.bases = ByNumber(term.projection.bases, cut.blocks.numbers);
      for (const Cut::Holder& holder : cut.holders) {
        sources_.push_back({sum, terms_.size(), holder.member});
        tiles_.push_back({&term.projection, cut.blocks.shape.layout->tile_shift(), &holder.tiles});
      }
      terms_.emplace_back(ToProto(term)).set_histogram(reading.histogram(sums[sum][i]).index);
    }
  }
}

absl::StatusOr<std::vector<Window>> Summation::Windows(uint64_t step) const {
  return CutWindows(tiles_, results_[0]->cells(), step);
}

wire::Window Summation::Describe(size_t sum, const Window& window, WorkerId worker) const {
  wire::Window message;
  message.set_first(window.cells.first);
  message.set_count(window.cells.count);
  message.set_storage(static_cast<v1::Storage>(results_[sum]->layout->storage()));
  for (const auto& [number, tiles] : window.sources) {
    const Source& source = sources_[number];
    if (source.sum != sum || source.worker->id() != worker) continue;
    wire::Term& term = *message.add_terms() = terms_[source.term];
    if (tiles) term.mutable_tiles()->mutable_tiles()->Add(tiles->begin(), tiles->end());
  }
  return message;
}

Merger::Job Summation::NewJob(const Window& window) const {
  std::map<WorkerId, MemberPtr> holders;
  for (const auto& [number, tiles] : window.sources) {
    holders[sources_[number].worker->id()] = sources_[number].worker;
  }
  Merger::Job job;
  for (const auto& [id, worker] : holders) job.holders.push_back(worker);
  // Pieces of a large result often lie on one worker, and then the others need not add zeros.
  const bool in_pieces = window.cells.count < results_[0]->cells();
  const auto gpus = std::ranges::count_if(job.holders, &Member::has_gpu);
  if (gpus >= (in_pieces ? 2 : 1) && reading_.cut().ranks.size() > 1 &&
      !IsMean(results_[0]->layout->storage())) {
    job.ranks = reading_.cut().ranks;
  }
  return job;
}

absl::StatusOr<std::vector<Word>> Summation::Fetch(size_t sum, const Window& window) const {
  Merger::Job job = NewJob(window);
  job.format = CellFormat::Reduced(results_[sum]->layout->storage());
  job.request = [&](WorkerId worker) {
    wire::CollectRequest request = reading_.NewRequest();
    *request.mutable_window() = Describe(sum, window, worker);
    return request;
  };
  std::vector<Word> words(window.cells.count * job.format.words());
  BF_RETURN_IF_ERROR(reading_.Sum(job, words));
  return words;
}

}  // namespace binfleet
