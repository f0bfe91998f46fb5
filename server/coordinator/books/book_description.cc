#include "server/coordinator/books/book_description.h"

#include <string>

#include "proto/spec_codec.h"
#include "server/coordinator/books/booking.h"

namespace binfleet {

v1::Book DescribeBook(const BookRef& ref, const std::vector<ValidatedBooking>& histograms) {
  v1::Book book;
  *book.mutable_ref() = ToProto(ref);
  for (const ValidatedBooking& histogram : histograms) *book.add_histograms() = ToProto(histogram);
  return book;
}

v1::Book DescribeBook(const BookState& book, uint64_t revision) {
  const SchemaPtr schema = book.schema();
  v1::Book description = DescribeBook(book.ref(), schema->bookings());
  description.mutable_ref()->set_revision(revision != 0 ? revision : schema->revision());
  description.set_last_removal(schema->last_removal());
  description.set_all_keyed(BookState::Locked(book)->ledger.all_keyed());
  return description;
}

v1::BookSummary SummarizeBook(const BookState& book) {
  const BookState::Locked state(book);
  const BookSchema& schema = *state->schema;
  v1::BookSummary summary;
  *summary.mutable_ref() = ToProto(book.ref());
  summary.mutable_ref()->set_revision(schema.revision());
  summary.set_tasks(state->ledger.tasks());
  summary.set_damage(std::string(state.CheckUsable().message()));
  for (const HistogramPtr& one : schema.histograms()) {
    const HistogramState& histogram = *one;
    v1::BookSummary::Histogram& out = *summary.add_histograms();
    out.set_name(histogram.name);
    out.set_storage(static_cast<v1::Storage>(histogram.layout->storage()));
    out.set_placement(static_cast<v1::Placement>(histogram.placement));
    out.set_cells(histogram.blocks.live_count() * histogram.layout->cells_per_block());
    out.set_tasks(state->ledger.CountTasksOf(*FindBooked(schema.booked(), histogram.name)));
    for (const auto& [shard, bytes] : book.shards().ChargesOf(book.number(), histogram.index)) {
      out.set_bytes(out.bytes() + bytes);
    }
  }
  return summary;
}

}  // namespace binfleet
