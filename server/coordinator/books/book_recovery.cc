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

// What the log has of one histogram in one shard.
struct RecoveredShare {
  RangeSet ranges;
  uint64_t bytes = 0;
  bool removed = false;
};

struct RecoveredBook {
  std::map<uint32_t, HistogramPtr> histograms;  // All that it has had, by index.
  std::map<std::pair<uint32_t, ShardId>, RecoveredShare> shares;
};

// The tiles come before the bytes.
void AddShare(const HistogramState& histogram, const stored_pb::Commit::Share& logged, bool removed,
              RecoveredShare& share) {
  const int shift = histogram.ranges.range_shift() - histogram.layout->tile_shift();
  for (const uint64_t tile : ViewTiles(logged.tiles())) share.ranges.Insert(tile >> shift);
  share.bytes += logged.tiles().tiles_size() * histogram.layout->tile_bytes();
  if (logged.has_bytes()) share.bytes = logged.bytes();
  share.removed = share.removed || removed;
}

// A checkpoint may still hold the cells of a removed histogram, so they count until the next.
void RestoreShares(BookState& book, const RecoveredBook& recovered) {
  const BookState::Locked state(book);
  for (const auto& [key, share] : recovered.shares) {
    const auto [index, shard] = key;
    HistogramState& histogram = *recovered.histograms.at(index);
    const std::vector<uint64_t> ranges = share.ranges.Sorted();
    if (ranges.empty()) continue;  // It was removed, and no checkpoint has it.
    book.shards().RestoreCharge({book.number(), shard}, index,
                                DenseBytes(*histogram.layout, ranges), share.bytes, share.removed);
    if (share.removed) continue;
    histogram.ranges.Restore(shard, ranges);
    state->ranges.Add(index, shard, share.ranges);
  }
}

// Takes the book's edits before all else.
absl::Status RecoverCommit(BookState& book, const stored_pb::Commit& commit,
                           RecoveredBook& recovered) {
  std::map<uint32_t, HistogramPtr>& by_index = recovered.histograms;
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
      AddShare(histogram, share, part.removed(), recovered.shares[{part.index(), share.shard()}]);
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
    BookState::Locked(*book)->ranges.SetLatest(shard->key.id, shard->last);
  }
  if (!record.damage.empty()) book->Damage(record.damage);
  RecoveredBook recovered;
  const auto recover = [&](const stored_pb::Commit& commit) {
    return RecoverCommit(*book, commit, recovered);
  };
  BF_RETURN_IF_ERROR(log.ReadCommits(record.number, recover));
  RestoreShares(*book, recovered);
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
