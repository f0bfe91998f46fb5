#include "server/coordinator/placement/tile_ownership.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <set>
#include <utility>

#include "core/status.h"
#include "proto/spec_codec.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

// A payload that brings a worker new tiles.
struct Growth {
  uint32_t histogram;
  const WorkerPayload* payload;
  uint64_t bytes;
};

stored_pb::Commit::Share& AddShare(uint32_t histogram, WorkerId worker, stored_pb::Entry& entry) {
  stored_pb::Commit::Histogram& part = *entry.mutable_commit()->add_histograms();
  part.set_index(histogram);
  part.add_shares()->set_worker(worker);
  return *part.mutable_shares(0);
}

}  // namespace

void Shares::Restore(HistogramState& histogram, const stored_pb::Commit::Share& share) {
  const std::span<const uint64_t> tiles = ViewTiles(share.tiles());
  histogram.ranges.Restore(share.worker(), tiles);
  Share& kept = shares_[histogram.index][share.worker()];
  for (const uint64_t tile : tiles) kept.tiles.Insert(tile);
  const uint64_t bytes = tiles.size() * histogram.layout->tile_bytes();
  kept.bytes += bytes;
  workers_.Restore(share.worker(), bytes);
}

absl::Status Shares::Move(BatchRouter& router, WorkerId from, worker_pb::Change change) {
  const uint32_t histogram = change.histogram();
  const bool closes = change.has_close();
  if (!shares_[histogram].contains(from)) return absl::UnavailableError("the worker has left");
  stored_pb::Entry entry;
  if (closes) AddShare(histogram, from, entry).set_closed(true);
  Deliveries deliveries;
  Add(std::move(change), deliveries[from]);
  BF_RETURN_IF_ERROR(Deliver(entry, std::array{&router}, std::move(deliveries)));
  if (closes) closed_bytes_[from] += shares_[histogram].extract(from).mapped().bytes;
  return absl::OkStatus();
}

void Shares::RefundClosed(WorkerId worker) {
  workers_.Refund(worker, std::exchange(closed_bytes_[worker], 0));
}

void Shares::Add(worker_pb::Change change, Delivery& delivery) const {
  delivery.frames.push_back(journal_.Frames({&change, 1}));
  delivery.changes.push_back(std::move(change));
}

absl::Status Shares::Deliver(stored_pb::Entry& entry, std::span<BatchRouter* const> routers,
                             Deliveries deliveries) {
  std::vector<Growth> growths;
  std::map<WorkerId, uint64_t> charges;
  for (BatchRouter* router : routers) {
    const uint32_t index = router->histogram().index;
    const Layout& layout = *router->histogram().layout;
    for (WorkerPayload& payload : router->payloads()) {
      if (payload.changes.empty()) continue;
      Delivery& delivery = deliveries[payload.worker];
      const auto share = shares_[index].find(payload.worker);
      const bool opens = share == shares_[index].end();
      const std::vector<uint64_t> tiles =
          opens ? payload.tiles.Sorted() : payload.tiles.Without(share->second.tiles);
      charges[payload.worker] += tiles.size() * layout.tile_bytes();
      worker_pb::Change change;
      change.set_histogram(index);
      if (opens) {
        *change.mutable_open() = ToProto(layout.spec());
        Add(change, delivery);
      }
      if (opens || !tiles.empty()) {
        *change.mutable_reserve() = ToProto(tiles);
        *AddShare(index, payload.worker, entry).mutable_tiles() = change.reserve();
        growths.push_back({index, &payload, tiles.size() * layout.tile_bytes()});
        Add(std::move(change), delivery);
      }
      std::ranges::move(payload.changes, std::back_inserter(delivery.changes));
      delivery.frames.push_back(std::move(payload.frames));
    }
  }
  std::map<WorkerId, uint32_t> last_parts;
  for (auto& [worker, delivery] : deliveries) {
    last_parts[worker] = delivery.changes.size() - 1;
    if (latest_.contains(worker)) delivery.previous = latest_[worker];
  }
  entry.mutable_commit()->set_book(book_);

  BF_RETURN_IF_ERROR(workers_.Charge(charges));
  const absl::StatusOr<uint64_t> position = journal_.Append(entry, std::move(deliveries));
  if (!position.ok()) {
    for (const auto& [worker, bytes] : charges) workers_.Refund(worker, bytes);
    return position.status();
  }
  for (const auto& [worker, part] : last_parts) latest_[worker] = {*position, part};
  for (const Growth& growth : growths) {
    Share& share = shares_[growth.histogram][growth.payload->worker];
    share.tiles.Merge(growth.payload->tiles);
    share.bytes += growth.bytes;
  }
  return absl::OkStatus();
}

bool Shares::Forget(WorkerId worker) {
  latest_.erase(worker);
  size_t forgotten = 0;
  for (std::map<WorkerId, Share>& shares : shares_) forgotten += shares.erase(worker);
  return forgotten > 0;
}

absl::StatusOr<uint64_t> Shares::Drop(stored_pb::Entry entry) {
  std::set<WorkerId> workers;
  for (const auto& [worker, place] : latest_) workers.insert(worker);
  // The drop comes first in the journal, so whoever takes the memory next finds it free.
  BF_ASSIGN_OR_RETURN(const uint64_t position, journal_.AppendRemoval(std::move(entry), workers));
  for (const WorkerId worker : workers) RefundClosed(worker);
  for (std::map<WorkerId, Share>& shares : shares_) {
    for (const auto& [worker, share] : std::exchange(shares, {})) {
      workers_.Refund(worker, share.bytes);
    }
  }
  return position;
}

}  // namespace binfleet
