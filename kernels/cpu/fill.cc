#include "kernels/cpu/fill.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include "kernels/cpu/fill_threads.h"
#include "kernels/cpu/pipeline.h"
#include "kernels/cpu/private_copies.h"
#include "kernels/cpu/scatter.h"
#include "kernels/cpu/tuning.h"

namespace binfleet::cpu {
namespace {

using ItemKind = ChunkReader::ItemKind;

class Filler {
 public:
  Filler(const Source& source, const CellMap& map, ThreadPool& pool)
      : source_(source),
        map_(map),
        rows_{0, source.events.rows},
        entries_(rows_.count * source.events.width),
        team_(FillThreads::TeamFor(entries_, pool)),
        has_runs_(source.HasRuns()) {}

  bool Fill() {
    const std::span flat(map_.flat, map_.flat_cells * map_.cell_words);
    if (threads_ == 1) {
      FillAlone(map_, rows_);
    } else if (map_.is_flat() &&
               SuitsPrivateCopies(map_.flat_cells, map_.cell_words, entries_, threads_)) {
      FillPrivateCopies(flat);
    } else if (has_runs_) {
      // Every thread bins every row, which costs little beside adding its weights.
      pool_.ForEach(threads_, [&](size_t thread) { FillRuns(map_, rows_, thread, threads_); });
    } else {
      FillByOwner();
    }
    return complete_;
  }

  std::vector<SparseCells> FillOrList() {
    rests_.resize(threads_);
    threads_ == 1 ? FillEntries(map_, rows_) : FillByOwner();
    return std::move(rests_);
  }

 private:
  SparseCells* RestOf(size_t thread) { return rests_.empty() ? nullptr : &rests_[thread]; }

  void FillAlone(const CellMap& map, Run rows) {
    if (has_runs_) {
      FillRuns(map, rows, 0, 1);
      return;
    }
    if (map.is_flat()) {
      ChunkReader(source_, ItemKind::kPartlyBinned).ForEachChunk(rows, [&](const Chunk& chunk) {
        Note(BinAndScatter(map, chunk));
      });
      return;
    }
    FillEntries(map, rows);
  }

  void FillEntries(const CellMap& map, Run rows) {
    std::array<Bucket, 1> bucket;
    ChunkReader(source_, ItemKind::kEntries).ForEachChunk(rows, [&](const Chunk& chunk) {
      Note(Locate(map, chunk, bucket, RestOf(0)));
      FlushBucket(map.storage, bucket[0]);
    });
  }

  void FillRuns(const CellMap& map, Run rows, size_t owner, size_t owners) {
    ChunkReader(source_, ItemKind::kRuns).ForEachChunk(rows, [&](const Chunk& chunk) {
      Note(ScatterRuns(map, chunk, owner, owners));
    });
  }

  void FillPrivateCopies(std::span<Word> flat) {
    SumPrivateCopies(pool_, threads_, map_.storage, flat, [&](size_t thread, std::span<Word> copy) {
      CellMap map = map_;
      map.flat = copy.data();
      FillAlone(map, PartOf(rows_, thread, threads_));
    });
  }

  // In rounds: each thread sorts some rows' entries by owner, and each then adds those it owns.
  void FillByOwner() {
    std::vector<std::vector<Bucket>> buckets(threads_);  // By reader, then by owner.
    const size_t round_rows = threads_ * std::max<size_t>(kRoundEntries / source_.events.width, 1);
    for (size_t first = 0; first < rows_.count; first += round_rows) {
      const Run round = {first, std::min<size_t>(round_rows, rows_.count - first)};
      pool_.ForEach(threads_, [&](size_t thread) {
        buckets[thread].resize(threads_);
        ChunkReader(source_, ItemKind::kEntries)
            .ForEachChunk(PartOf(round, thread, threads_), [&](const Chunk& chunk) {
              Note(Locate(map_, chunk, buckets[thread], RestOf(thread)));
            });
      });
      pool_.ForEach(threads_, [&](size_t owner) {
        for (std::vector<Bucket>& by_owner : buckets) FlushBucket(map_.storage, by_owner[owner]);
      });
    }
  }

  void Note(bool complete) {
    if (!complete) complete_ = false;
  }

  const Source& source_;
  const CellMap& map_;
  const Run rows_;
  const size_t entries_;
  const FillThreads::Team team_;
  ThreadPool& pool_ = team_.pool;
  const size_t threads_ = team_.threads;
  const bool has_runs_;
  std::atomic<bool> complete_ = true;
  std::vector<SparseCells> rests_;  // By thread, if entries without a tile are kept.
};

// Scalar labels send all rows to one block. Filling a flat copy of it spares each row the search
// for its tile. Returns false, having changed nothing, for any other fill.
bool FillCopyOfBlock(const Source& source, const CellMap& map, ThreadPool& pool) {
  const Events& events = source.events;
  if (map.is_flat() || events.bases.size() != 1 || events.bases[0] == kDropped) return false;
  const uint64_t cells = source.layout.cells_per_block();
  const size_t max_words =
      std::min(kMaxPrivateBytes / sizeof(Word), events.rows * kMaxCopiedWordsPerRow);
  if (cells > max_words / map.cell_words) return false;

  const uint64_t offset = events.bases[0] % cells;
  const Run block = {events.bases[0] - offset, cells};
  std::vector<Word> copy;
  copy.reserve(cells * map.cell_words);
  map.ForEachPiece(block, [&](Run piece) {
    const Word* words = map.Find(piece.first);
    if (words != nullptr) copy.insert(copy.end(), words, words + piece.count * map.cell_words);
  });
  if (copy.size() != cells * map.cell_words) return false;

  Events rebased = events;
  rebased.bases = {&offset, 1};
  const absl::flat_hash_map<uint64_t, Word*> no_tiles;
  CellMap flat = map;
  flat.flat = copy.data();
  flat.flat_cells = cells;
  flat.sparse = &no_tiles;
  if (!Filler({.layout = source.layout, .events = rebased}, flat, pool).Fill()) return false;
  map.ForEachPiece(block, [&](Run piece) {
    std::copy_n(&copy[(piece.first - block.first) * map.cell_words], piece.count * map.cell_words,
                map.Find(piece.first));
  });
  return true;
}

}  // namespace

bool FillCells(const Source& source, const CellMap& map, ThreadPool& pool) {
  if (source.events.rows == 0 || source.events.width == 0) return true;
  return FillCopyOfBlock(source, map, pool) || Filler(source, map, pool).Fill();
}

std::vector<SparseCells> FillOrListCells(const Source& source, const CellMap& map,
                                         ThreadPool& pool) {
  return Filler(source, map, pool).FillOrList();
}

void BinRows(const Layout& layout, const Events& events, std::span<uint64_t> offsets,
             ThreadPool& pool) {
  static constexpr std::array<uint64_t, 1> kFirstBlock = {0};
  const Events bare = {
      .rows = events.rows, .coordinates = events.coordinates, .bases = kFirstBlock};
  const Source source = {.layout = layout, .events = bare};
  const size_t threads = pool.ThreadsFor(events.rows);
  pool.ForEach(threads, [&](size_t thread) {
    const Run rows = PartOf({0, events.rows}, thread, threads);
    uint64_t* next = offsets.data() + rows.first;
    ChunkReader(source, ItemKind::kEntries).ForEachChunk(rows, [&](const Chunk& chunk) {
      next = std::ranges::copy(chunk.cells, next).out;
    });
  });
}

}  // namespace binfleet::cpu
