#include "server/worker/book_shard.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/status.h"
#include "server/protocol/plan_codec.h"

namespace binfleet {
namespace {

std::span<const uint64_t> BlocksOf(const worker_pb::Term& message) {
  return {message.blocks().data(), static_cast<size_t>(message.blocks_size())};
}

// Gives `all` the bases and factors of the message's blocks, which `listed` has one after another.
void SetBlocks(const worker_pb::Term& message, const Projection& listed, Projection& all) {
  for (int i = 0; i < message.blocks_size(); ++i) {
    const uint64_t block = message.blocks(i);
    if (block >= all.bases.size()) all.bases.resize(block + 1, kDropped);
    all.bases[block] = listed.bases[i];
    if (listed.block_factors.empty()) continue;
    all.block_factors.resize(all.bases.size());
    all.block_factors[block] = listed.block_factors[i];
  }
}

}  // namespace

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

absl::Status BookShard::Apply(std::span<const worker_pb::Change* const> changes) {
  const absl::MutexLock changing(&change_mutex_);
  absl::ReleasableMutexLock turn(&turn_mutex_);
  const absl::MutexLock lock(&cells_mutex_);
  turn.Release();
  if (dropped_) return absl::OkStatus();
  {
    const absl::MutexLock status_lock(&status_mutex_);
    while (!changes.empty() && LogPosition::Of(*changes[0]) <= applied_)
      changes = changes.subspan(1);
    if (!health_.ok() || changes.empty()) return health_;
    applied_ = LogPosition::Of(*changes.back());
  }
  absl::Status status = Change(changes);
  const absl::MutexLock status_lock(&status_mutex_);
  health_.Update(status);
  uses_at_ = applied_;
  return status;
}

void BookShard::ListUses(const std::set<uint32_t>& histograms, worker_pb::ShardUse& use) const {
  const absl::MutexLock lock(&status_mutex_);
  if (!health_.ok()) return;
  *use.mutable_applied() = uses_at_.ToProto();
  for (const uint32_t histogram : histograms) {
    const auto found = uses_.find(histogram);
    if (found != uses_.end()) *use.add_uses() = found->second;
  }
}

absl::Status BookShard::Change(std::span<const worker_pb::Change* const> changes) {
  const worker_pb::Change& change = *changes[0];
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
  BF_RETURN_IF_ERROR(changes.size() > 1 ? histogram->Scatter(changes) : histogram->Apply(change));
  if (auto use = UseOf(change.histogram(), *histogram)) {
    const absl::MutexLock lock(&status_mutex_);
    uses_[change.histogram()] = *std::move(use);
  }
  return absl::OkStatus();
}

absl::StatusOr<worker_pb::Checkpoint> BookShard::Save(const worker_pb::SaveRequest& request,
                                                      ObjectAccess& store,
                                                      absl::FunctionRef<void()> began,
                                                      const CancelCheck& check) {
  const absl::MutexLock changing(&change_mutex_);
  began();
  if (dropped_) return ShardHasMoved();
  BF_RETURN_IF_ERROR(health());
  const auto on_device = [&](absl::FunctionRef<absl::Status()> step) -> absl::Status {
    if (dropped_) return ShardHasMoved();
    BF_RETURN_IF_ERROR(check());
    absl::ReleasableMutexLock turn(&turn_mutex_);
    const absl::MutexLock lock(&cells_mutex_);
    turn.Release();
    absl::Status copied = step();
    if (absl::IsInternal(copied)) Fail(copied);
    return copied;
  };
  // The coordinator may never have logged the last checkpoint, and then a delta would lack tiles.
  const bool allow_delta = !checkpoint_.empty() && request.parent() == checkpoint_;
  BF_ASSIGN_OR_RETURN(
      worker_pb::Checkpoint written,
      WriteCheckpoint(store, request.name(), applied(), histograms_, allow_delta, on_device));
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

absl::StatusOr<StoredCells> BookShard::Read(uint32_t histogram, uint64_t first, size_t bytes) {
  StoredCells cells;
  BF_RETURN_IF_ERROR(UseInTurn(histogram, [&](HistogramShard& own) -> absl::Status {
    BF_ASSIGN_OR_RETURN(cells, own.cells().Read(first, bytes / own.layout().cell_bytes()));
    return absl::OkStatus();
  }));
  return cells;
}

absl::Status BookShard::AddTerm(const worker_pb::Term& message, const PlannedTerm& term,
                                PartialSum& sum, const CancelCheck& check,
                                uint64_t cells_per_step) {
  if (message.blocks().empty()) return absl::OkStatus();
  std::optional<HybridStore::Parts> rest;  // What is yet to be added.
  const auto add_step = [&](HistogramShard& histogram) -> absl::Status {
    BF_RETURN_IF_ERROR(check());
    if (!rest) BF_RETURN_IF_ERROR(CheckTerm(message, term.projection, histogram.layout()));
    return WithAllBlocks(message, term.projection, [&](const Projection& projection) {
      HybridStore& cells = histogram.cells();
      if (!rest) {
        BF_ASSIGN_OR_RETURN(rest, cells.Select(projection, sum.window, BlocksOf(message)));
      }
      if (rest->empty()) return absl::OkStatus();
      return cells.AddTerm(rest->Take(cells_per_step, cells.layout().tile_shift()),
                           {projection, sum.window, term.factors, sum.sum.reduction},
                           sum.sum.storage, sum.cells);
    });
  };
  while (!rest || !rest->empty()) BF_RETURN_IF_ERROR(UseInTurn(message.histogram(), add_step));
  return absl::OkStatus();
}

absl::Status BookShard::AddTerm(const worker_pb::Term& message, const PlannedTerm& term,
                                SparseSum& sum, const CancelCheck& check) {
  Storage storage = Storage::kDouble;
  BF_RETURN_IF_ERROR(UseInTurn(message.histogram(), [&](HistogramShard& histogram) {
    storage = histogram.layout().storage();
    return CheckTerm(message, term.projection, histogram.layout());
  }));
  Projection projection = {term.projection.axes};
  SetBlocks(message, term.projection, projection);
  const auto fetch = [&](uint64_t first) -> absl::StatusOr<SparseCells> {
    SparseCells cells;
    BF_RETURN_IF_ERROR(
        UseInTurn(message.histogram(), [&](HistogramShard& histogram) -> absl::Status {
          BF_ASSIGN_OR_RETURN(cells, histogram.cells().ReadFilled(first, sum.piece_cells()));
          return absl::OkStatus();
        }));
    return cells;
  };
  return sum.AddTerm(projection, term.factors, storage, fetch, check);
}

bool BookShard::Reaches(const worker_pb::Term& message, const PlannedTerm& term, Run window) {
  if (message.blocks().empty()) return false;
  bool reaches = true;  // After an error, so that AddTerm reports it.
  UseInTurn(message.histogram(), [&](HistogramShard& histogram) -> absl::Status {
    BF_RETURN_IF_ERROR(CheckTerm(message, term.projection, histogram.layout()));
    return WithAllBlocks(
        message, term.projection, [&](const Projection& projection) -> absl::Status {
          BF_ASSIGN_OR_RETURN(reaches, histogram.cells().Reaches(projection, window));
          return absl::OkStatus();
        });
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
  SetBlocks(message, listed, projection);
  return use(projection);
}

}  // namespace binfleet
