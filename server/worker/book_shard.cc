#include "server/worker/book_shard.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/status.h"
#include "core/windows.h"
#include "kernels/projecting.h"
#include "kernels/sum_terms.h"
#include "server/protocol/plan_codec.h"

namespace binfleet {

absl::Status BookShard::Load(const worker_pb::LoadRequest& request, ObjectAccess& store,
                             const CancelCheck& check) {
  const absl::MutexLock changing(&change_mutex_);
  if (request.checkpoints().empty() || applied() != LogPosition()) return absl::OkStatus();
  const CancelCheck until_dropped = [&] { return dropped_ ? ShardHasMoved() : check(); };
  BF_ASSIGN_OR_RETURN(HistogramShards loaded,
                      LoadCheckpoints(store, request.checkpoints(), backend_, until_dropped));
  const worker_pb::Checkpoint& newest = *request.checkpoints().rbegin();
  checkpoint_ = newest.name();
  const absl::MutexLock lock(&cells_mutex_);
  histograms_ = std::move(loaded);
  const absl::MutexLock status_lock(&status_mutex_);
  applied_ = LogPosition::Of(newest.place());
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
  if (change.has_slice()) return absl::UnavailableError("it could not fetch a slice of a segment");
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

absl::StatusOr<worker_pb::Checkpoint> BookShard::Save(const worker_pb::SaveRequest& request,
                                                      ObjectAccess& store,
                                                      absl::FunctionRef<void()> began,
                                                      const CancelCheck& check) {
  const absl::MutexLock changing(&change_mutex_);
  began();
  if (dropped_) return ShardHasMoved();
  BF_RETURN_IF_ERROR(health());
  const auto fetch = [&](const HistogramShard& histogram, std::span<const uint64_t> tiles,
                         std::span<Word> words) -> absl::Status {
    if (dropped_) return ShardHasMoved();
    BF_RETURN_IF_ERROR(check());
    absl::ReleasableMutexLock turn(&turn_mutex_);
    const absl::MutexLock lock(&cells_mutex_);
    turn.Release();
    absl::Status copied = histogram.cells().CopyTiles(tiles, words);
    if (absl::IsInternal(copied)) Fail(copied);
    return copied;
  };
  // The coordinator may never have logged the last checkpoint, and then a delta would lack tiles.
  const bool allow_delta = !checkpoint_.empty() && request.parent() == checkpoint_;
  BF_ASSIGN_OR_RETURN(
      worker_pb::Checkpoint written,
      WriteCheckpoint(store, request.name(), applied(), histograms_, allow_delta, fetch));
  checkpoint_ = request.name();
  for (auto& [index, histogram] : histograms_) histogram.MarkSaved();
  return written;
}

void BookShard::Drop() {
  dropped_ = true;  // Cuts a checkpoint, a load or a read short.
  const absl::MutexLock changing(&change_mutex_);
  const absl::MutexLock lock(&cells_mutex_);
  histograms_.clear();
  bases_ = std::vector<uint64_t>();
  block_factors_ = std::vector<double>();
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
  const absl::MutexLock lock(&status_mutex_);
  health_.Update(cause);
}

absl::StatusOr<HistogramShard*> BookShard::Find(uint32_t histogram) {
  // The coordinator rebuilds such a shard elsewhere, and the read goes on there.
  if (const absl::Status failed = health(); !failed.ok())
    return absl::UnavailableError(failed.message());
  const auto found = histograms_.find(histogram);
  if (found == histograms_.end()) return absl::NotFoundError("the histogram is not open here");
  return &found->second;
}

absl::Status BookShard::UseInTurn(uint32_t histogram,
                                  absl::FunctionRef<absl::Status(HistogramShard&)> use) {
  absl::ReleasableMutexLock turn(&turn_mutex_);
  const absl::MutexLock lock(&cells_mutex_);
  turn.Release();
  if (dropped_) return ShardHasMoved();
  BF_ASSIGN_OR_RETURN(HistogramShard * found, Find(histogram));
  absl::Status status = use(*found);
  // A device may report only at the next read that an earlier change went wrong.
  if (!absl::IsInternal(status)) return status;
  Fail(status);
  return absl::UnavailableError(status.message());
}

absl::StatusOr<std::unique_ptr<Scratch>> BookShard::Gather(const worker_pb::TileList& tiles) {
  std::unique_ptr<Scratch> cells;
  BF_RETURN_IF_ERROR(UseInTurn(tiles.histogram(), [&](HistogramShard& histogram) -> absl::Status {
    BF_ASSIGN_OR_RETURN(cells, histogram.cells().Gather(ViewTiles(tiles.tiles())));
    return absl::OkStatus();
  }));
  return cells;
}

absl::Status BookShard::AddTerm(const worker_pb::Term& message, const PlannedTerm& term,
                                PartialSum& sum, const CancelCheck& check,
                                uint64_t cells_per_step) {
  std::vector<uint64_t> selected;
  std::optional<std::span<const uint64_t>> rest;  // The tiles that are yet to be added.
  const auto add_step = [&](HistogramShard& histogram) -> absl::Status {
    BF_RETURN_IF_ERROR(check());
    if (!rest) BF_RETURN_IF_ERROR(CheckTerm(message, term.projection, histogram.layout()));
    const int shift = histogram.layout().tile_shift();
    return WithAllBlocks(message, term.projection, [&](const Projection& projection) {
      if (!rest && !message.has_tiles())
        selected = SelectTiles(projection, sum.window, {histogram.SortedTiles(), shift});
      if (!rest) rest = message.has_tiles() ? ViewTiles(message.tiles()) : selected;
      const auto tiles =
          rest->first(std::min(std::max<size_t>(cells_per_step >> shift, 1), rest->size()));
      rest = rest->subspan(tiles.size());
      if (tiles.empty()) return absl::OkStatus();
      return binfleet::AddTerm(
          backend_, sum.sum.storage,
          {&histogram.cells(), &projection, tiles, term.factors, sum.sum.reduction}, sum.window,
          sum.cells);
    });
  };
  while (!rest || !rest->empty()) BF_RETURN_IF_ERROR(UseInTurn(message.histogram(), add_step));
  return absl::OkStatus();
}

bool BookShard::Reaches(const worker_pb::Term& message, const PlannedTerm& term, Run window) {
  bool reaches = true;  // After an error, so that AddTerm reports it.
  UseInTurn(message.histogram(), [&](HistogramShard& histogram) {
    const std::span blocks(message.blocks().data(), message.blocks().size());
    const TileSource source = {&term.projection, histogram.layout().tile_shift(), nullptr, blocks};
    reaches = binfleet::Reaches(source, histogram.SortedTiles(), window);
    return absl::OkStatus();
  }).IgnoreError();
  return reaches;
}

absl::Status BookShard::WithAllBlocks(const worker_pb::Term& message, const Projection& listed,
                                      absl::FunctionRef<absl::Status(const Projection&)> use) {
  const bool has_factors = !listed.block_factors.empty();
  Projection projection = {listed.axes, std::move(bases_)};
  if (has_factors) projection.block_factors = std::move(block_factors_);
  const absl::Cleanup restore = [&] {
    for (const uint64_t block : message.blocks()) projection.bases[block] = kDropped;
    bases_ = std::move(projection.bases);
    if (has_factors) block_factors_ = std::move(projection.block_factors);
  };
  for (int i = 0; i < message.blocks_size(); ++i) {
    const uint64_t block = message.blocks(i);
    if (block >= projection.bases.size()) projection.bases.resize(block + 1, kDropped);
    projection.bases[block] = listed.bases[i];
    if (!has_factors) continue;
    projection.block_factors.resize(projection.bases.size());
    projection.block_factors[block] = listed.block_factors[i];
  }
  return use(projection);
}

}  // namespace binfleet
