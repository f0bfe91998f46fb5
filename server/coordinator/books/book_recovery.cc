#include "server/coordinator/books/book_recovery.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "core/limits.h"
#include "core/status.h"
#include "proto/spec_codec.h"
#include "server/coordinator/books/commit.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

void RecoverShard(const BookState::Locked& state, HistogramState& histogram,
                  const stored_pb::Commit::Share& shard) {
  const std::span<const uint64_t> numbers = ViewTiles(shard.tiles());
  histogram.ranges.Restore(shard.worker(), numbers);
  TileSet tiles;
  for (const uint64_t tile : numbers) tiles.Insert(tile);
  const uint64_t bytes = numbers.size() * histogram.layout->tile_bytes();
  state->tiles.Add(histogram.index, shard.worker(), tiles, bytes);
  state.book().workers().Restore(shard.worker(), bytes);
}

absl::Status RecoverCommit(BookState& book, const stored_pb::Commit& commit) {
  const BookState::Locked state(book);
  for (const stored_pb::Commit::Histogram& part : commit.histograms()) {
    if (part.index() >= book.size()) return Invalid("no histogram ", part.index());
    HistogramState& histogram = book.histogram(part.index());
    for (const stored_pb::Commit::Block& block : part.blocks()) {
      BF_ASSIGN_OR_RETURN(BlockLabels labels, FromProto(block.labels(), *histogram.layout));
      if (block.number() >= std::min(kMaxBlocks, histogram.layout->max_blocks())) {
        return Invalid("no block ", block.number());
      }
      histogram.blocks.Restore(block.number(), std::move(labels));
    }
    for (const stored_pb::Commit::Share& shard : part.shares()) {
      RecoverShard(state, histogram, shard);
    }
  }
  return ApplyLedgerAndTotals(state, commit);
}

absl::StatusOr<BookPtr> RecoverBook(const FleetRecord::Book& record, WorkerTable& workers,
                                    Sequencer& sequencer) {
  std::vector<ValidatedBooking> histograms;
  for (const v1::Booking& booking : record.description.histograms()) {
    BF_ASSIGN_OR_RETURN(auto layout, LayoutFromProto(booking.spec()));
    histograms.push_back(
        {booking.name(), std::move(layout), static_cast<Placement>(booking.placement())});
  }
  BookPtr book = std::make_shared<BookState>(FromProto(record.description.ref()), record.number,
                                             histograms, record.restoring, workers, sequencer);
  if (!record.damage.empty()) book->Damage(record.damage);
  const auto recover = [&](const stored_pb::Commit& commit) {
    return RecoverCommit(*book, commit);
  };
  BF_RETURN_IF_ERROR(sequencer.log().ReadCommits(record.number, recover));
  return book;
}

}  // namespace

absl::StatusOr<std::vector<BookPtr>> RecoverBooks(WorkerTable& workers, Sequencer& sequencer) {
  std::vector<BookPtr> books;
  std::map<BookNumber, const BookState*> by_number;
  for (const FleetRecord::Book& record : sequencer.log().recovered().books) {
    BF_ASSIGN_OR_RETURN(books.emplace_back(), RecoverBook(record, workers, sequencer));
    by_number[record.number] = books.back().get();
  }
  BF_ASSIGN_OR_RETURN(const std::vector<Progress> all, sequencer.log().SyncAndApply());
  for (const Progress& progress : all) {
    if (!by_number.contains(progress.book)) return Invalid("there is no book ", progress.book);
    const BookState::Locked state(*by_number[progress.book]);
    state->tiles.SetLatest(progress.worker, progress.last);
  }
  return books;
}

}  // namespace binfleet
