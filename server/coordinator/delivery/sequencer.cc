#include "server/coordinator/delivery/sequencer.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/status.h"
#include "rpc/channel.h"

namespace binfleet {
namespace {

QueuedSlice SliceOf(const std::string& segment, const Extent& extent, const std::string& follower) {
  worker_pb::Change change;
  worker_pb::Slice& slice = *change.mutable_slice();
  slice.mutable_range()->set_name(PartName(segment, extent.part()));
  slice.mutable_range()->set_offset(extent.offset());
  slice.mutable_range()->set_count(extent.bytes());
  slice.set_changes(extent.changes());
  slice.set_coordinator(follower);
  return {Pack(change), extent.changes(), extent.bytes()};
}

}  // namespace

uint32_t Delivery::CountChanges() const {
  uint32_t count = changes.size();
  for (const Extent& extent : extents) count += extent.changes();
  return count;
}

absl::StatusOr<uint64_t> Sequencer::Append(stored_pb::Entry& entry, Deliveries deliveries,
                                           ObjectPin objects) {
  EntryData data = {.objects = std::move(objects)};
  std::map<ShardId, std::vector<Packet>> changes;
  std::map<ShardId, std::vector<QueuedSlice>> slices;
  for (auto& item : deliveries) {
    Delivery& delivery = item.second;
    if (log_.durable()) {
      stored_pb::Commit::Delivery& listed = *entry.mutable_commit()->add_deliveries();
      listed.set_shard(item.first);
      *listed.mutable_previous() = delivery.previous.ToProto();
      listed.set_changes(delivery.CountChanges());
      for (const Packet& change : delivery.changes)
        AppendInline(*change, data, *listed.mutable_extents());
      listed.mutable_extents()->MergeFrom(delivery.extents);
    }
    std::ranges::move(delivery.stored, std::back_inserter(delivery.changes));
    changes[item.first] = std::move(delivery.changes);
    if (delivery.follower.empty()) continue;
    for (const Extent& extent : delivery.extents) {
      slices[item.first].push_back(SliceOf(entry.commit().segment(), extent, delivery.follower));
    }
  }
  const absl::MutexLock lock(&append_mutex_);
  BF_ASSIGN_OR_RETURN(const uint64_t position, log_.Append(entry, std::move(data)));
  queues_.Enqueue(position, entry.commit().book(), std::move(changes), std::move(slices));
  return position;
}

absl::Status Sequencer::NoteSynced(const absl::StatusOr<uint64_t>& synced) {
  if (synced.ok()) queues_.SetSynced(*synced);
  return synced.status();
}

absl::Status Sequencer::Sync() { return NoteSynced(log_.Sync()); }

void Sequencer::WhenSynced(std::function<void(absl::Status)> done) {
  log_.WhenSynced([this, done = std::move(done)](const absl::StatusOr<uint64_t>& synced) {
    done(NoteSynced(synced));
  });
}

absl::Status Sequencer::AppendAndSync(stored_pb::Entry entry) {
  BF_RETURN_IF_ERROR(Append(entry).status());
  return Sync();
}

}  // namespace binfleet
