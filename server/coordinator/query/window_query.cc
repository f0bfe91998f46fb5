#include "server/coordinator/query/window_query.h"

#include <algorithm>
#include <set>

#include "core/status.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

// A plan counts the committed blocks, and workers know them by the fleet's numbers.
std::vector<uint64_t> ByNumber(std::span<const uint64_t> bases, std::span<const uint64_t> numbers) {
  std::vector<uint64_t> by_number(numbers.empty() ? 0 : numbers.back() + 1, kDropped);
  for (size_t i = 0; i < numbers.size(); ++i) by_number[numbers[i]] = bases[i];
  return by_number;
}

}  // namespace

uint64_t WindowBytes(const Plan& plan) {
  const uint64_t words = CellFormat::Reduced(plan.result.layout->storage()).words();
  // As much again for the workers' parts in gRPC's buffers, or for the gross sums of a remainder.
  return 2 * std::min(plan.result.cells(), kWindowCells) * words * sizeof(Word);
}

WindowQuery::WindowQuery(const PinnedRead& read, std::span<const Terms> sums,
                         std::span<Plan* const> plans)
    : read_(read) {
  for (size_t sum = 0; sum < sums.size(); ++sum) {
    results_.push_back(&plans[sum]->result);
    for (size_t i = 0; i < sums[sum].size(); ++i) {
      const Cut::Histogram& cut = read.cut(sums[sum][i]);
      PlannedTerm& term = plans[sum]->terms[i];
      term.projection.bases = ByNumber(term.projection.bases, cut.blocks.numbers);
      for (const Cut::Holder& holder : cut.holders) {
        sources_.push_back({sum, terms_.size(), holder.worker});
        tiles_.push_back({&term.projection, cut.blocks.shape.layout->tile_shift(), &holder.tiles});
      }
      terms_.emplace_back(ToProto(term)).set_histogram(read.histogram(sums[sum][i]).index);
    }
  }
}

absl::StatusOr<std::vector<Window>> WindowQuery::Windows(uint64_t step) const {
  return SplitIntoWindows(tiles_, results_[0]->cells(), step);
}

worker_pb::Window WindowQuery::Describe(size_t sum, const Window& window, WorkerId worker) const {
  worker_pb::Window message;
  message.set_first(window.cells.first);
  message.set_count(window.cells.count);
  message.set_storage(static_cast<v1::Storage>(results_[sum]->layout->storage()));
  for (const auto& [number, tiles] : window.sources) {
    const Source& source = sources_[number];
    if (source.sum != sum || source.worker != worker) continue;
    worker_pb::Term& term = *message.add_terms() = terms_[source.term];
    if (tiles) term.mutable_tiles()->mutable_tiles()->Add(tiles->begin(), tiles->end());
  }
  return message;
}

PinnedRead::Job WindowQuery::NewJob(const Window& window) const {
  std::set<WorkerId> holders;
  for (const auto& [number, tiles] : window.sources) holders.insert(sources_[number].worker);
  PinnedRead::Job job = {.holders = {holders.begin(), holders.end()}};
  // Pieces of a large result often lie on one worker, and then the others need not add zeros.
  const bool in_pieces = window.cells.count < results_[0]->cells();
  if (!IsMean(results_[0]->layout->storage())) job.gpus_to_reduce = in_pieces ? 2 : 1;
  return job;
}

absl::StatusOr<std::vector<Word>> WindowQuery::Fetch(size_t sum, const Window& window) const {
  PinnedRead::Job job = NewJob(window);
  job.format = CellFormat::Reduced(results_[sum]->layout->storage());
  job.request = [&](WorkerId worker) {
    worker_pb::CollectRequest request = read_.NewRequest();
    *request.mutable_window() = Describe(sum, window, worker);
    return request;
  };
  std::vector<Word> words(window.cells.count * job.format.words());
  BF_RETURN_IF_ERROR(read_.Sum(job, words));
  return words;
}

}  // namespace binfleet
