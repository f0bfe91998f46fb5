#include "server/coordinator/books/cut.h"

#include <utility>

#include "core/status.h"

namespace binfleet {
namespace {

absl::StatusOr<Cut> CopyCut(BookState& book,
                            const std::optional<std::set<std::string>>& histograms) {
  const BookState::Locked state(book);
  BF_RETURN_IF_ERROR(state.CheckUsable());
  Cut cut = {
      .pin = std::make_unique<DeliveryQueues::ReadPin>(book.sequencer().queues(), book.number()),
      .latest = state->ranges.latest(),
      .schema = state->schema,
      .ledger = state->ledger.Begin(state->schema)};
  if (histograms) {
    cut.names.assign(histograms->begin(), histograms->end());
  } else {
    for (const HistogramPtr& one : cut.schema->histograms()) cut.names.push_back(one->name);
  }
  for (const std::string& name : cut.names) {
    Cut::Histogram& histogram = cut.histograms[name];
    BF_ASSIGN_OR_RETURN(histogram.state, cut.schema->Find(name));
    const uint32_t index = histogram.state->index;
    histogram.moment = histogram.state->blocks.now();
    histogram.block_count = histogram.moment.committed;
    histogram.totals = state->totals[index];
    std::map<ShardId, uint64_t> charges = book.shards().ChargesOf(book.number(), index);
    for (const auto& [shard, ranges] : state->ranges.Of(index)) {
      histogram.holders.push_back({shard, ranges, charges[shard]});
    }
  }
  return cut;
}

}  // namespace

absl::StatusOr<Cut> TakeCut(BookState& book,
                            const std::optional<std::set<std::string>>& histograms) {
  BF_ASSIGN_OR_RETURN(Cut cut, CopyCut(book, histograms));
  BF_RETURN_IF_ERROR(book.sequencer().Sync());
  return cut;
}

}  // namespace binfleet
