#include "server/worker/share.h"

#include <deque>
#include <utility>
#include <vector>

#include "core/status.h"
#include "kernels/sum_terms.h"

namespace binfleet {

Share::Share(BookNumber book, Backend& backend, Directory* directory) : backend_(backend) {
  if (directory != nullptr) checkpoint_.emplace(*directory, book);
}

absl::Status Share::Load() {
  const absl::MutexLock changing(&change_mutex_);
  const absl::MutexLock lock(&mutex_);
  absl::StatusOr<Stores> stores = checkpoint_->Load(backend_);
  if (!stores.ok()) return health_ = stores.status();
  stores_ = *std::move(stores);
  applied_ = checkpoint_->place();
  return absl::OkStatus();
}

absl::Status Share::Apply(const wire::Change& change) {
  const absl::MutexLock changing(&change_mutex_);
  const absl::MutexLock lock(&mutex_);
  if (dropped_) return absl::OkStatus();
  if (Place::Of(change) > applied_ && health_.ok()) {
    applied_ = Place::Of(change);
    health_ = Change(change);
  }
  return health_;
}

absl::Status Share::Change(const wire::Change& change) {
  if (change.has_close()) {
    stores_.erase(change.histogram());
    return absl::OkStatus();
  }
  if (change.has_open()) {
    BF_ASSIGN_OR_RETURN(Store store, Store::Open(change.open(), backend_));
    stores_.insert_or_assign(change.histogram(), std::move(store));
    return absl::OkStatus();
  }
  BF_ASSIGN_OR_RETURN(Store * store, Find(change.histogram()));
  return store->Apply(change);
}

absl::StatusOr<Place> Share::Save(absl::FunctionRef<void()> began, const KeepWaiting& wait) {
  const absl::MutexLock changing(&change_mutex_);
  began();
  if (!checkpoint_) return absl::FailedPreconditionError("this worker has no data directory");
  if (dropped_) return Place();
  BF_RETURN_IF_ERROR(health());
  const auto fetch = [&](const Store& store, std::span<const uint64_t> tiles,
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

absl::Status Share::Drop() {
  dropped_ = true;  // Cuts a checkpoint short.
  const absl::MutexLock changing(&change_mutex_);
  const absl::MutexLock lock(&mutex_);
  stores_.clear();
  health_ = absl::OkStatus();
  return checkpoint_ ? checkpoint_->Remove() : absl::OkStatus();
}

Place Share::applied() const {
  const absl::MutexLock lock(&mutex_);
  return applied_;
}

absl::Status Share::health() const {
  const absl::MutexLock lock(&mutex_);
  return health_;
}

absl::StatusOr<Store*> Share::Find(uint32_t histogram) {
  BF_RETURN_IF_ERROR(health_);
  const auto found = stores_.find(histogram);
  if (found == stores_.end()) return absl::NotFoundError("the histogram is not open here");
  return &found->second;
}

absl::StatusOr<std::unique_ptr<Scratch>> Share::Noted(
    absl::StatusOr<std::unique_ptr<Scratch>> read) {
  if (absl::IsInternal(read.status())) health_ = read.status();
  return read;
}

absl::StatusOr<std::unique_ptr<Scratch>> Share::Gather(const wire::TileList& tiles) {
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const Store* store, Find(tiles.histogram()));
  return Noted(store->cells().Gather(ViewTiles(tiles.tiles())));
}

absl::StatusOr<std::unique_ptr<Scratch>> Share::Sum(const wire::Window& window) {
  const absl::MutexLock lock(&mutex_);
  std::deque<Projection> projections;
  std::vector<StoredTerm> terms;
  for (const wire::Term& term : window.terms()) {
    BF_ASSIGN_OR_RETURN(const Store* store, Find(term.histogram()));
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
