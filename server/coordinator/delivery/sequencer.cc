#include "server/coordinator/delivery/sequencer.h"

#include <utility>

#include "core/status.h"

namespace binfleet {

absl::StatusOr<uint64_t> Sequencer::Append(stored_pb::Entry& entry, Deliveries deliveries) {
  std::vector<Packet> frames;
  for (auto& item : deliveries) {
    auto& delivery = item.second;
    stored_pb::Commit::Delivery& listed = *entry.mutable_commit()->add_deliveries();
    listed.set_worker(item.first);
    *listed.mutable_previous() = delivery.previous.ToProto();
    listed.set_changes(delivery.changes.size());
    for (Packet& part : delivery.frames) {
      listed.set_bytes(listed.bytes() + frames.emplace_back(std::move(part))->size());
    }
  }
  const absl::MutexLock lock(&append_mutex_);
  BF_ASSIGN_OR_RETURN(const uint64_t position, log_.Append(entry, std::move(frames)));
  std::map<WorkerId, std::vector<QueuedChange>> changes;
  for (auto& [worker, delivery] : deliveries) {
    std::vector<QueuedChange>& own = changes[worker];
    for (uint32_t part = 0; part < delivery.changes.size(); ++part) {
      own.push_back({entry.commit().book(), {position, part}, std::move(delivery.changes[part])});
    }
  }
  queues_.Enqueue(position, std::move(changes));
  return position;
}

// The log needs no drops: a worker that comes back is told which books to keep.
absl::StatusOr<uint64_t> Sequencer::AppendRemoval(stored_pb::Entry entry,
                                                  const std::set<WorkerId>& workers) {
  const BookNumber book = entry.removed();
  worker_pb::Change drop;
  drop.mutable_drop();
  const absl::MutexLock lock(&append_mutex_);
  BF_ASSIGN_OR_RETURN(const uint64_t position, log_.Append(entry, {}));
  queues_.ForgetBook(book);
  std::map<WorkerId, std::vector<QueuedChange>> drops;
  for (const WorkerId worker : workers) drops[worker] = {{book, {position}, Pack(drop), true}};
  queues_.Enqueue(position, std::move(drops));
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

absl::Status Sequencer::AppendOrFailStop(stored_pb::Entry entry) {
  const absl::Status status = AppendAndSync(std::move(entry));
  return status.ok() ? status : log_.Fail(status);
}

std::map<BookNumber, LogPosition> Sequencer::FirstQueued(WorkerId worker) {
  const absl::MutexLock lock(&append_mutex_);
  return queues_.FirstQueued(worker);
}

}  // namespace binfleet
