#include "server/coordinator/books/book_recovery.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "core/limits.h"
#include "core/status.h"
#include "proto/spec_codec.h"
#include "server/coordinator/books/booking.h"
#include "server/coordinator/books/commit.h"
#include "server/coordinator/books/edit.h"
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

// A worker's checkpoint may still hold these tiles, so they stay charged until its next one.
void RecoverRemovedShard(const BookState::Locked& state, const HistogramState& histogram,
                         const stored_pb::Commit::Share& shard) {
  const uint64_t bytes = ViewTiles(shard.tiles()).size() * histogram.layout->tile_bytes();
  state->tiles.AddClosedBytes(shard.worker(), bytes);
  state.book().workers().Restore(shard.worker(), bytes);
}

// Takes the book's edits before all else. `by_index` gathers all histograms that it has had.
absl::Status RecoverCommit(BookState& book, const stored_pb::Commit& commit,
                           std::map<uint32_t, HistogramPtr>& by_index) {
  const BookState::Locked state(book);
  if (by_index.size() < state->schema->index_count()) {
    for (const HistogramPtr& one : state->schema->histograms()) by_index[one->index] = one;
  }
  if (commit.has_edit()) {
    BF_ASSIGN_OR_RETURN(const BookEdit edit, FromProto(commit.edit()));
    BF_ASSIGN_OR_RETURN(SchemaPtr next, book.SchemaAfter(state, edit));
    state->SetSchema(std::move(next), /*position=*/0);
    return absl::OkStatus();
  }
  for (const stored_pb::Commit::Histogram& part : commit.histograms()) {
    if (!by_index.contains(part.index())) return Invalid("no histogram ", part.index());
    HistogramState& histogram = *by_index[part.index()];
    histogram.blocks.Drop({part.dropped().data(), static_cast<size_t>(part.dropped_size())});
    for (const stored_pb::Commit::Block& block : part.blocks()) {
      BF_ASSIGN_OR_RETURN(BlockLabels labels, FromProto(block.labels(), *histogram.layout));
      if (block.number() >= std::min(kMaxBlocks, histogram.layout->max_blocks())) {
        return Invalid("no block ", block.number());
      }
      histogram.blocks.Restore(block.number(), std::move(labels));
    }
    for (const stored_pb::Commit::Share& shard : part.shares()) {
      part.removed() ? RecoverRemovedShard(state, histogram, shard)
                     : RecoverShard(state, histogram, shard);
    }
  }
  return ApplyLedgerAndTotals(state, commit);
}

absl::StatusOr<BookPtr> RecoverBook(const FleetRecord::Book& record, WorkerTable& workers,
                                    Sequencer& sequencer) {
  BF_ASSIGN_OR_RETURN(const std::vector<ValidatedBooking> histograms,
                      LoadBookings(record.description.histograms()));
  BookPtr book = std::make_shared<BookState>(FromProto(record.description.ref()), record.number,
                                             histograms, record.restoring, workers, sequencer);
  if (!record.damage.empty()) book->Damage(record.damage);
  std::map<uint32_t, HistogramPtr> by_index;
  const auto recover = [&](const stored_pb::Commit& commit) {
    return RecoverCommit(*book, commit, by_index);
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
    if (const uint64_t bytes = state->tiles.TakeClosedBytes(progress.worker); bytes > 0) {
      workers.RefundLater(progress.worker, progress.book, progress.last, bytes);
    }
  }
  return books;
}

}  // namespace binfleet
