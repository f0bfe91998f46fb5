#include "server/coordinator/books/cut.h"

#include <utility>

#include "core/status.h"

namespace binfleet {
namespace {

Cut Pin(const BookState::Locked& state) {
  const BookState& book = state.book();
  return {
      .pin = std::make_unique<DeliveryQueues::ReadPin>(book.sequencer().queues(), book.number()),
      .latest = state->tiles.latest(),
      .ledger_size = state->ledger.size()};
}

absl::StatusOr<Cut> CopyCut(const BookState& book, const std::set<uint32_t>& histograms) {
  const BookState::Locked state(book);
  BF_RETURN_IF_ERROR(state.CheckUsable());
  Cut cut = Pin(state);
  for (const uint32_t index : histograms) {
    Cut::Histogram& histogram = cut.histograms[index];
    histogram.block_count = book.histogram(index).blocks.committed_count();
    histogram.totals = state->totals[index];
    for (const auto& [worker, shard] : state->tiles.Of(index)) {
      histogram.holders.push_back({worker, shard.tiles});
    }
  }
  return cut;
}

}  // namespace

absl::StatusOr<Cut> TakeCut(const BookState& book, const std::set<uint32_t>& histograms) {
  BF_ASSIGN_OR_RETURN(Cut cut, CopyCut(book, histograms));
  BF_RETURN_IF_ERROR(book.sequencer().Sync());
  return cut;
}

absl::StatusOr<Cut> PinCells(const BookState& book) {
  const BookState::Locked state(book);
  BF_RETURN_IF_ERROR(state->health);
  return Pin(state);
}

}  // namespace binfleet
