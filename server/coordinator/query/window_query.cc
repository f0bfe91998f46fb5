#include "server/coordinator/query/window_query.h"

#include <algorithm>
#include <set>

#include "core/status.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

// A number in a request, with room to grow. Requests are built one at a time.
constexpr uint64_t kMessageBytesPerNumber = 16;
// The requests to all workers are in flight at once, serialized.
constexpr uint64_t kSerializedBytesPerNumber = 8;

// Lists the blocks that the term keeps, among those in `tiles` if they are given.
void AddBlocks(const TileSource& source, const std::optional<std::vector<uint64_t>>& tiles,
               worker_pb::Term& term) {
  const std::span<const uint64_t> blocks = source.blocks;
  const uint64_t cells = source.projection->cells_per_block();
  size_t next = 0;
  const auto add_until = [&](uint64_t end_cell) {
    for (; next < blocks.size() && blocks[next] * cells < end_cell; ++next) {
      if (source.projection->bases[next] == kDropped) continue;
      term.add_blocks(blocks[next]);
      term.add_bases(source.projection->bases[next]);
    }
  };
  if (!tiles) return add_until(UINT64_MAX);
  for (const uint64_t tile : *tiles) {
    const auto first = std::ranges::lower_bound(blocks, (tile << source.tile_shift) / cells);
    next = std::max<size_t>(next, first - blocks.begin());
    add_until((tile + 1) << source.tile_shift);
  }
}

}  // namespace

uint64_t WindowQueryBytes(const PinnedRead& read, const Terms& terms, const Plan& plan) {
  const uint64_t words = CellFormat::Reduced(plan.result.layout->storage()).words();
  // As much again for the workers' parts in gRPC's buffers, or for the gross sums of a remainder.
  const uint64_t cell_bytes =
      2 * std::min(plan.result.cells(), kWindowCells) * words * sizeof(Word);
  uint64_t request_bytes = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const TermSource& source = read.source(terms[i]);
    uint64_t numbers = 2 * source.numbers.size();
    for (const AxisMap& axis : plan.terms[i].projection.axes) numbers += 3 * axis.bins.size();
    const bool lists_tiles = source.is_subset || plan.result.cells() > kWindowCells;
    const uint64_t tiles = lists_tiles ? source.tile_count : 0;
    request_bytes += (numbers + tiles) * kMessageBytesPerNumber +
                     (numbers * source.holders.size() + tiles) * kSerializedBytesPerNumber;
  }
  const bool has_gross_sum = std::ranges::any_of(terms, &Term::remove);
  return cell_bytes + (has_gross_sum ? 2 : 1) * request_bytes;
}

WindowQuery::WindowQuery(const PinnedRead& read, std::span<const Terms> sums,
                         std::span<Plan* const> plans)
    : read_(read) {
  for (size_t sum = 0; sum < sums.size(); ++sum) {
    results_.push_back(&plans[sum]->result);
    for (size_t i = 0; i < sums[sum].size(); ++i) {
      const TermSource& source = read.source(sums[sum][i]);
      if (source.numbers.empty()) continue;
      const PlannedTerm& term = plans[sum]->terms[i];
      for (const Cut::Holder& holder : source.holders) {
        sources_.push_back({sum, &term, read.histogram(sums[sum][i]).index, holder.worker});
        tiles_.push_back({&term.projection, source.shape.layout->tile_shift(), &holder.tiles,
                          source.numbers, source.is_subset});
      }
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
    worker_pb::Term& term = *message.add_terms() = ToProto(*source.term);
    term.set_histogram(source.histogram);
    AddBlocks(tiles_[number], tiles, term);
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
