#include "server/worker/book_shard.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/status.h"
#include "kernels/projecting.h"
#include "kernels/sum_terms.h"

namespace binfleet {

struct BookShard::PartialSum {
  const worker_pb::Window& window;
  uint64_t cells_per_step;
  std::unique_ptr<Scratch> cells = nullptr;
  int next_term = 0;
  size_t next_tile = 0;  // Of that term.
};

BookShard::BookShard(Backend& backend, std::unique_ptr<BookStorage> storage,
                     std::function<void(const absl::Status&)> on_failure)
    : backend_(backend), on_failure_(std::move(on_failure)), storage_(std::move(storage)) {}

absl::Status BookShard::Load() {
  const absl::MutexLock changing(&change_mutex_);
  const absl::MutexLock lock(&cells_mutex_);
  absl::StatusOr<HistogramShards> loaded = storage_->Load(backend_);
  const absl::MutexLock status_lock(&status_mutex_);
  if (!loaded.ok()) return health_ = loaded.status();
  histograms_ = *std::move(loaded);
  applied_ = storage_->position();
  return absl::OkStatus();
}

absl::Status BookShard::Apply(const worker_pb::Change& change) {
  const absl::MutexLock changing(&change_mutex_);
  absl::ReleasableMutexLock turn(&turn_mutex_);
  const absl::MutexLock lock(&cells_mutex_);
  turn.Release();
  if (dropped_) return absl::OkStatus();
  {
    const absl::MutexLock status_lock(&status_mutex_);
    if (!health_.ok() || LogPosition::Of(change) <= applied_) return health_;
    applied_ = LogPosition::Of(change);
  }
  absl::Status status = Change(change);
  if (!status.ok()) Fail(status);
  return status;
}

absl::Status BookShard::Change(const worker_pb::Change& change) {
  if (change.has_close()) {
    histograms_.erase(change.histogram());
    return absl::OkStatus();
  }
  if (change.has_open()) {
    BF_ASSIGN_OR_RETURN(HistogramShard opened, HistogramShard::Open(change.open(), backend_));
    histograms_.insert_or_assign(change.histogram(), std::move(opened));
    return absl::OkStatus();
  }
  BF_ASSIGN_OR_RETURN(HistogramShard * histogram, Find(change.histogram()));
  return histogram->Apply(change);
}

absl::StatusOr<LogPosition> BookShard::Save(absl::FunctionRef<void()> began,
                                            const CancelCheck& check) {
  const absl::MutexLock changing(&change_mutex_);
  began();
  if (dropped_) return LogPosition();
  BF_RETURN_IF_ERROR(health());
  const auto fetch = [&](const HistogramShard& histogram, std::span<const uint64_t> tiles,
                         std::span<Word> words) -> absl::Status {
    if (dropped_) return absl::CancelledError("the book is gone");
    BF_RETURN_IF_ERROR(check());
    absl::ReleasableMutexLock turn(&turn_mutex_);
    const absl::MutexLock lock(&cells_mutex_);
    turn.Release();
    absl::Status copied = histogram.cells().CopyTiles(tiles, words);
    if (absl::IsInternal(copied)) Fail(copied);
    return copied;
  };
  BF_RETURN_IF_ERROR(storage_->Save(applied(), histograms_, fetch));
  return storage_->position();
}

absl::Status BookShard::Drop() {
  dropped_ = true;  // Cuts a checkpoint or a read short.
  const absl::MutexLock changing(&change_mutex_);
  {
    const absl::MutexLock lock(&cells_mutex_);
    histograms_.clear();
    bases_ = std::vector<uint64_t>();
    const absl::MutexLock status_lock(&status_mutex_);
    health_ = absl::OkStatus();
  }
  return storage_->Remove();
}

LogPosition BookShard::applied() const {
  const absl::MutexLock lock(&status_mutex_);
  return applied_;
}

absl::Status BookShard::health() const {
  const absl::MutexLock lock(&status_mutex_);
  return health_;
}

void BookShard::Fail(const absl::Status& cause) {
  on_failure_(cause);
  const absl::MutexLock lock(&status_mutex_);
  health_.Update(cause);
}

absl::StatusOr<HistogramShard*> BookShard::Find(uint32_t histogram) {
  BF_RETURN_IF_ERROR(health());
  const auto found = histograms_.find(histogram);
  if (found == histograms_.end()) return absl::NotFoundError("the histogram is not open here");
  return &found->second;
}

absl::Status BookShard::UseInTurn(uint32_t histogram,
                                  absl::FunctionRef<absl::Status(HistogramShard&)> use) {
  absl::ReleasableMutexLock turn(&turn_mutex_);
  const absl::MutexLock lock(&cells_mutex_);
  turn.Release();
  if (dropped_) return absl::NotFoundError("the book is gone");
  BF_ASSIGN_OR_RETURN(HistogramShard * found, Find(histogram));
  absl::Status status = use(*found);
  // A device may report only at the next read that an earlier change went wrong.
  if (absl::IsInternal(status)) Fail(status);
  return status;
}

absl::StatusOr<std::unique_ptr<Scratch>> BookShard::Gather(const worker_pb::TileList& tiles) {
  std::unique_ptr<Scratch> cells;
  BF_RETURN_IF_ERROR(UseInTurn(tiles.histogram(), [&](HistogramShard& histogram) -> absl::Status {
    BF_ASSIGN_OR_RETURN(cells, histogram.cells().Gather(ViewTiles(tiles.tiles())));
    return absl::OkStatus();
  }));
  return cells;
}

absl::StatusOr<std::unique_ptr<Scratch>> BookShard::Sum(const worker_pb::Window& window,
                                                        const CancelCheck& check,
                                                        uint64_t cells_per_step) {
  const LogPosition position = applied();
  PartialSum sum = {window, cells_per_step};
  while (sum.next_term < window.terms_size()) {
    const worker_pb::Term& term = window.terms(sum.next_term);
    BF_RETURN_IF_ERROR(UseInTurn(term.histogram(), [&](HistogramShard& histogram) -> absl::Status {
      BF_RETURN_IF_ERROR(check());
      // The coordinator holds changes back during a read, so it has given this one up.
      if (applied() != position) return absl::AbortedError("the book changed during the read");
      return AddStep(term, histogram, sum);
    }));
  }
  if (sum.cells != nullptr) return std::move(sum.cells);
  return backend_.NewScratch(static_cast<Storage>(window.storage()), window.count());
}

absl::Status BookShard::AddStep(const worker_pb::Term& term, HistogramShard& histogram,
                                PartialSum& sum) {
  const int tile_shift = histogram.layout().tile_shift();
  const uint64_t step = std::max<uint64_t>(sum.cells_per_step >> tile_shift, 1);
  BF_ASSIGN_OR_RETURN(Projection projection, FromProto(term, histogram.layout()));
  projection.bases.swap(bases_);
  const absl::Cleanup restore_bases = [&] {
    for (const uint64_t block : term.blocks()) projection.bases[block] = kDropped;
    projection.bases.swap(bases_);
  };
  for (int i = 0; i < term.blocks_size(); ++i) {
    const uint64_t block = term.blocks(i);
    if (block >= projection.bases.size()) projection.bases.resize(block + 1, kDropped);
    projection.bases[block] = term.bases(i);
  }

  const Run window = {sum.window.first(), sum.window.count()};
  StoredTerm stored = {
      &histogram.cells(), &projection, std::nullopt, {term.value_factor(), term.variance_factor()}};
  std::vector<uint64_t> selected;
  size_t tiles_left = 0;
  if (term.has_tiles() || histogram.tile_count() > step) {
    const std::span<const uint64_t> rest =
        (term.has_tiles() ? ViewTiles(term.tiles()) : histogram.SortedTiles())
            .subspan(sum.next_tile);
    stored.tiles = rest.first(std::min<size_t>(step, rest.size()));
    tiles_left = rest.size() - stored.tiles->size();
    if (!term.has_tiles()) {
      selected = SelectTiles(projection, window, {*stored.tiles, tile_shift});
      stored.tiles = selected;
    }
  }
  sum.next_tile = tiles_left == 0 ? 0 : sum.next_tile + step;
  if (tiles_left == 0) ++sum.next_term;
  if (stored.tiles && stored.tiles->empty()) return absl::OkStatus();
  return AddTerm(backend_, static_cast<Storage>(sum.window.storage()), stored, window, sum.cells);
}

}  // namespace binfleet
