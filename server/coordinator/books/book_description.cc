#include "server/coordinator/books/book_description.h"

#include <string>

#include "proto/spec_codec.h"

namespace binfleet {

v1::Book DescribeBook(const BookRef& ref, const std::vector<ValidatedBooking>& histograms) {
  v1::Book book;
  *book.mutable_ref() = ToProto(ref);
  for (const ValidatedBooking& histogram : histograms) {
    *book.add_histograms() =
        ToProto(Booking{histogram.name, histogram.layout->spec(), histogram.placement});
  }
  return book;
}

v1::BookSummary SummarizeBook(const BookState& book) {
  const BookState::Locked state(book);
  v1::BookSummary summary;
  *summary.mutable_ref() = ToProto(book.ref());
  summary.set_tasks(state->ledger.tasks());
  summary.set_damage(std::string(state.CheckUsable().message()));
  for (size_t index = 0; index < book.size(); ++index) {
    const HistogramState& histogram = book.histogram(index);
    v1::BookSummary::Histogram& out = *summary.add_histograms();
    out.set_name(histogram.name);
    out.set_storage(static_cast<v1::Storage>(histogram.layout->storage()));
    out.set_placement(static_cast<v1::Placement>(histogram.placement));
    out.set_cells(histogram.blocks.committed_count() * histogram.layout->cells_per_block());
    for (const auto& [worker, shard] : state->tiles.Of(index)) {
      out.set_bytes(out.bytes() + shard.bytes);
    }
  }
  return summary;
}

}  // namespace binfleet
