#ifndef BINFLEET_SERVER_COORDINATOR_SHARDS_CHECKPOINTER_H_
#define BINFLEET_SERVER_COORDINATOR_SHARDS_CHECKPOINTER_H_

#include <optional>
#include <set>

#include "server/coordinator/shards/change_sender.h"

namespace binfleet {

// Has one worker save the shards that are due or leaving, one at a time, and logs each checkpoint.
// Before those come the checkpoints in the worker's data directory of format 1.
class Checkpointer {
 public:
  // `format1_id` is the id that the worker's data directory had in this fleet, if it has one.
  Checkpointer(const WorkerLink& link, std::optional<WorkerId> format1_id)
      : link_(link), format1_id_(format1_id) {}

  // A LoopWork.
  bool Step();
  void Wait() const;

 private:
  absl::Status Save(const ShardTable::SaveJob& job, LogPosition applied);
  // Returns whether it has tried one.
  bool ImportNext();
  absl::Status Import(ShardKey shard);
  // The worker's answer counts only if the coordinator's store has it.
  absl::Status CheckStored(const worker_pb::Checkpoint& checkpoint) const;
  void NoteOutcome(const absl::Status& status);

  const WorkerLink& link_;
  std::optional<WorkerId> format1_id_;      // Until all is imported.
  std::set<BookNumber> tried_imports_;      // Those that another attempt would not change.
  std::optional<ShardTable::SaveJob> job_;  // While it waits for its pause.
  ShardKey previous_;
  MonotonicTime retry_at_ = -kNever;
  absl::Status last_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SHARDS_CHECKPOINTER_H_
