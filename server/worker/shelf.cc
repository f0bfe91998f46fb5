#include "server/worker/shelf.h"

#include <span>

#include "core/status.h"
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

absl::StatusOr<Shelf::Collected> Shelf::Collect(const wire::CollectRequest& request) {
  Share& share = ShareOf(request.book());
  const absl::MutexLock lock(&share.mutex);
  BF_ASSIGN_OR_RETURN(const Store* store, Find(share, request.histogram()));
  Collected collected = {store->layout->storage()};
  if (request.has_window()) {
    const wire::Window& window = request.window();
    BF_ASSIGN_OR_RETURN(const Projection projection, FromProto(window, *store->layout));
    BF_ASSIGN_OR_RETURN(collected.scratch,
                        store->cells->Project(projection, {window.first(), window.count()}));
  } else {
    BF_ASSIGN_OR_RETURN(collected.scratch, store->cells->Gather(ViewTiles(request.tiles())));
  }
  return collected;
}

}  // namespace binfleet
