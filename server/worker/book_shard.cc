#include "server/worker/book_shard.h"

#include <deque>
#include <utility>
#include <vector>

#include "core/status.h"
#include "kernels/sum_terms.h"

namespace binfleet {

BookShard::BookShard(BookNumber book, Backend& backend, Directory* directory) : backend_(backend) {
  if (directory != nullptr) checkpoint_.emplace(*directory, book);
}

absl::Status BookShard::Load() {
  const absl::MutexLock changing(&change_mutex_);
  const absl::MutexLock lock(&mutex_);
  absl::StatusOr<HistogramShards> stores = checkpoint_->Load(backend_);
  if (!stores.ok()) return health_ = stores.status();
  stores_ = *std::move(stores);
  applied_ = checkpoint_->place();
  return absl::OkStatus();
}

absl::Status BookShard::Apply(const worker_pb::Change& change) {
  const absl::MutexLock changing(&change_mutex_);
  const absl::MutexLock lock(&mutex_);
  if (dropped_) return absl::OkStatus();
  if (LogPosition::Of(change) > applied_ && health_.ok()) {
    applied_ = LogPosition::Of(change);
    health_ = Change(change);
  }
  return health_;
}

absl::Status BookShard::Change(const worker_pb::Change& change) {
  if (change.has_close()) {
    stores_.erase(change.histogram());
    return absl::OkStatus();
  }
  if (change.has_open()) {
    BF_ASSIGN_OR_RETURN(HistogramShard store, HistogramShard::Open(change.open(), backend_));
    stores_.insert_or_assign(change.histogram(), std::move(store));
    return absl::OkStatus();
  }
  BF_ASSIGN_OR_RETURN(HistogramShard * store, Find(change.histogram()));
  return store->Apply(change);
}

absl::StatusOr<LogPosition> BookShard::Save(absl::FunctionRef<void()> began,
                                            const CancelCheck& wait) {
  const absl::MutexLock changing(&change_mutex_);
  began();
  if (!checkpoint_) return absl::FailedPreconditionError("this worker has no data directory");
  if (dropped_) return LogPosition();
  BF_RETURN_IF_ERROR(health());
  const auto fetch = [&](const HistogramShard& store, std::span<const uint64_t> tiles,
                         std::span<Word> words) -> absl::Status {
    if (dropped_) return absl::CancelledError("the book is gone");
    BF_RETURN_IF_ERROR(wait());
    const absl::MutexLock lock(&mutex_);
    absl::Status copied = store.cells().CopyTiles(tiles, words);
    if (absl::IsInternal(copied)) health_ = copied;
    return copied;
  };
  BF_RETURN_IF_ERROR(checkpoint_->Save(applied(), stores_, fetch));
  return checkpoint_->place();
}

absl::Status BookShard::Drop() {
  dropped_ = true;  // Cuts a checkpoint short.
  const absl::MutexLock changing(&change_mutex_);
  const absl::MutexLock lock(&mutex_);
  stores_.clear();
  health_ = absl::OkStatus();
  return checkpoint_ ? checkpoint_->Remove() : absl::OkStatus();
}

LogPosition BookShard::applied() const {
  const absl::MutexLock lock(&mutex_);
  return applied_;
}

absl::Status BookShard::health() const {
  const absl::MutexLock lock(&mutex_);
  return health_;
}

absl::StatusOr<HistogramShard*> BookShard::Find(uint32_t histogram) {
  BF_RETURN_IF_ERROR(health_);
  const auto found = stores_.find(histogram);
  if (found == stores_.end()) return absl::NotFoundError("the histogram is not open here");
  return &found->second;
}

absl::StatusOr<std::unique_ptr<Scratch>> BookShard::Noted(
    absl::StatusOr<std::unique_ptr<Scratch>> read) {
  if (absl::IsInternal(read.status())) health_ = read.status();
  return read;
}

absl::StatusOr<std::unique_ptr<Scratch>> BookShard::Gather(const worker_pb::TileList& tiles) {
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const HistogramShard* store, Find(tiles.histogram()));
  return Noted(store->cells().Gather(ViewTiles(tiles.tiles())));
}

absl::StatusOr<std::unique_ptr<Scratch>> BookShard::Sum(const worker_pb::Window& window) {
  const absl::MutexLock lock(&mutex_);
  std::deque<Projection> projections;
  std::vector<StoredTerm> terms;
  for (const worker_pb::Term& term : window.terms()) {
    BF_ASSIGN_OR_RETURN(const HistogramShard* store, Find(term.histogram()));
    BF_ASSIGN_OR_RETURN(projections.emplace_back(), FromProto(term, store->layout()));
    terms.push_back({&store->cells(),
                     &projections.back(),
                     term.has_tiles() ? std::optional(ViewTiles(term.tiles())) : std::nullopt,
                     {term.value_factor(), term.variance_factor()}});
  }
  return Noted(SumTerms(backend_, static_cast<Storage>(window.storage()), terms,
                        {window.first(), window.count()}));
}

}  // namespace binfleet
