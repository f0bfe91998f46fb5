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

// A checkpoint may still hold the tiles of a `removed` histogram, so they count until the next.
void RecoverTiles(const BookState::Locked& state, HistogramState& histogram,
                  const stored_pb::Commit::Share& share, bool removed) {
  const std::span<const uint64_t> numbers = ViewTiles(share.tiles());
  const uint64_t bytes = numbers.size() * histogram.layout->tile_bytes();
  state.book().shards().RestoreBytes({state.book().number(), share.shard()}, bytes, removed);
  if (removed) return;
  histogram.ranges.Restore(share.shard(), numbers);
  TileSet tiles;
  for (const uint64_t tile : numbers) tiles.Insert(tile);
  state->tiles.Add(histogram.index, share.shard(), tiles, bytes);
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
    for (const stored_pb::Commit::Share& share : part.shares()) {
      RecoverTiles(state, histogram, share, part.removed());
    }
  }
  return ApplyLedgerAndTotals(state, commit);
}

absl::StatusOr<BookPtr> RecoverBook(const FleetRecord::Book& record, ShardTable& shards) {
  BF_ASSIGN_OR_RETURN(const std::vector<ValidatedBooking> histograms,
                      LoadBookings(record.description.histograms()));
  BookPtr book = std::make_shared<BookState>(FromProto(record.description.ref()), record.number,
                                             histograms, record.restoring, shards);
  CommitLog& log = shards.sequencer().log();
  const auto book_of = [](const FleetRecord::Shard& shard) { return shard.key.book; };
  const std::vector<FleetRecord::Shard>& all = log.recovered().shards;
  for (auto shard = std::ranges::lower_bound(all, record.number, {}, book_of);
       shard != all.end() && book_of(*shard) == record.number; ++shard) {
    shards.RestoreShard(*shard);
    BookState::Locked(*book)->tiles.SetLatest(shard->key.id, shard->last);
  }
  if (!record.damage.empty()) book->Damage(record.damage);
  std::map<uint32_t, HistogramPtr> by_index;
  const auto recover = [&](const stored_pb::Commit& commit) {
    return RecoverCommit(*book, commit, by_index);
  };
  BF_RETURN_IF_ERROR(log.ReadCommits(record.number, recover));
  return book;
}

}  // namespace

absl::StatusOr<std::vector<BookPtr>> RecoverBooks(ShardTable& shards) {
  std::vector<BookPtr> books;
  for (const FleetRecord::Book& record : shards.sequencer().log().recovered().books) {
    BF_ASSIGN_OR_RETURN(books.emplace_back(), RecoverBook(record, shards));
  }
  return books;
}

}  // namespace binfleet
