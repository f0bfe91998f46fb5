#include "server/worker/shelf.h"

#include <deque>
#include <span>
#include <vector>

#include "core/status.h"
#include "kernels/sum_terms.h"
#include "proto/spec_codec.h"

namespace binfleet {
namespace {

std::span<const uint64_t> ViewTiles(const wire::Tiles& message) {
  return {message.tiles().data(), static_cast<size_t>(message.tiles_size())};
}

absl::Status ChangeCells(const wire::Change& change, const Layout& layout, CellStore& cells) {
  switch (change.action_case()) {
    case wire::Change::kReserve:
      return cells.Reserve(ViewTiles(change.reserve()));
    case wire::Change::kEvents: {
      BF_ASSIGN_OR_RETURN(const Events events, ViewEvents(change.events(), layout));
      return cells.Fill(events);
    }
    case wire::Change::kEntries: {
      BF_ASSIGN_OR_RETURN(const Entries entries, ViewEntries(change.entries(), layout));
      return cells.Scatter(entries);
    }
    case wire::Change::kSums: {
      BF_ASSIGN_OR_RETURN(const Sums sums, ViewSums(change.sums(), layout));
      return cells.Add(sums);
    }
    default:
      return absl::UnimplementedError("this worker is too old for a change that it was sent");
  }
}

}  // namespace

Shelf::Share& Shelf::ShareOf(uint64_t book) {
  const absl::MutexLock lock(&mutex_);
  return shares_[book];
}

absl::StatusOr<Shelf::Store*> Shelf::Find(Share& share, uint32_t histogram) {
  BF_RETURN_IF_ERROR(share.health);
  const auto found = share.stores.find(histogram);
  if (found == share.stores.end()) return absl::NotFoundError("the histogram is not open here");
  return &found->second;
}

absl::Status Shelf::Apply(const wire::Change& change) {
  Share& share = ShareOf(change.book());
  const absl::MutexLock lock(&share.mutex);
  const std::pair place(change.position(), change.part());
  if (place > share.applied) {
    share.applied = place;
    share.health = Change(share, change);
  }
  return share.health;
}

absl::Status Shelf::Change(Share& share, const wire::Change& change) {
  if (change.has_drop()) {
    share.stores.clear();
    return absl::OkStatus();
  }
  if (change.has_open()) {
    BF_RETURN_IF_ERROR(share.health);
    Store store;
    BF_ASSIGN_OR_RETURN(store.layout, LayoutFromProto(change.open()));
    BF_ASSIGN_OR_RETURN(store.cells, backend_.NewStore(store.layout));
    share.stores[change.histogram()] = std::move(store);
    return absl::OkStatus();
  }
  BF_ASSIGN_OR_RETURN(const Store* store, Find(share, change.histogram()));
  return ChangeCells(change, *store->layout, *store->cells);
}

absl::StatusOr<std::unique_ptr<Scratch>> Shelf::Noted(
    Share& share, absl::StatusOr<std::unique_ptr<Scratch>> read) {
  if (absl::IsInternal(read.status())) share.health = read.status();
  return read;
}

absl::StatusOr<std::unique_ptr<Scratch>> Shelf::Gather(uint64_t book, const wire::TileList& tiles) {
  Share& share = ShareOf(book);
  const absl::MutexLock lock(&share.mutex);
  BF_ASSIGN_OR_RETURN(const Store* store, Find(share, tiles.histogram()));
  return Noted(share, store->cells->Gather(ViewTiles(tiles.tiles())));
}

absl::StatusOr<std::unique_ptr<Scratch>> Shelf::Sum(uint64_t book, const wire::Window& window) {
  Share& share = ShareOf(book);
  const absl::MutexLock lock(&share.mutex);
  std::deque<Projection> projections;
  std::vector<StoredTerm> terms;
  for (const wire::Term& term : window.terms()) {
    BF_ASSIGN_OR_RETURN(const Store* store, Find(share, term.histogram()));
    BF_ASSIGN_OR_RETURN(projections.emplace_back(), FromProto(term, *store->layout));
    terms.push_back({store->cells.get(),
                     &projections.back(),
                     term.has_tiles() ? std::optional(ViewTiles(term.tiles())) : std::nullopt,
                     {term.value_factor(), term.variance_factor()}});
  }
  return Noted(share, SumTerms(backend_, static_cast<Storage>(window.storage()), terms,
                               {window.first(), window.count()}));
}

}  // namespace binfleet
