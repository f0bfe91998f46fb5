#include "server/coordinator/shards/shard_loader.h"

#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Of the log, read and sent at once.
constexpr uint64_t kReplayBytes = uint64_t{16} << 20;

}  // namespace

bool ShardLoader::Step() {
  if (!recovery_) recovery_ = link_.queues().TakeRecovery(link_.worker->id());
  if (!recovery_) return false;
  const DeliveryQueues::Recovery recovery = *recovery_;
  const absl::Status status = recovery.loads ? Load(recovery) : Replay(recovery);
  // Anything else is the network or the store, which may recover.
  const bool failed = absl::IsDataLoss(status) || absl::IsInternal(status) ||
                      absl::IsResourceExhausted(status) || absl::IsInvalidArgument(status);
  if (failed && !shipment_) {
    link_.ReportFailure(recovery.shard, recovery.home, std::string(status.message()));
  } else if (!status.ok()) {
    link_.shards.NoteLoad(recovery.shard, recovery.home,
                          Annotate(status, link_.worker->Describe(), " cannot load a shard"));
    if (link_.shards.IsAt(recovery.shard, recovery.home)) return false;
  }
  recovery_.reset();
  shipment_.reset();
  return true;
}

void ShardLoader::Wait() const {
  if (!recovery_) return link_.queues().AwaitRecovery(link_.worker->id());
  absl::SleepFor(kPollInterval);
}

absl::Status ShardLoader::Load(const DeliveryQueues::Recovery& recovery) {
  const std::vector<PinnedCheckpoint> checkpoints =
      link_.shards.CheckpointsOf(recovery.shard, recovery.home);
  if (checkpoints.empty()) return absl::OkStatus();
  worker_pb::LoadRequest request;
  *request.mutable_membership() = link_.worker->membership;
  request.set_home(recovery.home);
  for (const PinnedCheckpoint& checkpoint : checkpoints)
    *request.add_checkpoints() = checkpoint.objects;
  BF_RETURN_IF_ERROR(link_.worker->client->Load(request, link_.check));
  link_.shards.NoteLoad(recovery.shard, recovery.home, absl::OkStatus());
  link_.queues().FinishRecovery(recovery, LogPosition::Of(checkpoints.back().objects.place()),
                                /*complete=*/false);
  return absl::OkStatus();
}

absl::Status ShardLoader::Replay(const DeliveryQueues::Recovery& recovery) {
  if (!shipment_) {
    BF_ASSIGN_OR_RETURN(std::vector<LoggedChange> logged,
                        link_.shards.sequencer().log().ReadChanges(recovery.shard, recovery.after,
                                                                   recovery.until, kReplayBytes));
    if (logged.empty()) {
      if (recovery.after < recovery.must_reach) {
        return absl::DataLossError(
            absl::StrCat("the log lacks the entry of position ", recovery.until));
      }
      link_.shards.NoteLoad(recovery.shard, recovery.home, absl::OkStatus());
      link_.queues().FinishRecovery(recovery, recovery.after, /*complete=*/true);
      return absl::OkStatus();
    }
    std::vector<QueuedChange> changes;
    changes.reserve(logged.size());
    for (LoggedChange& change : logged) {
      changes.push_back({recovery.shard, recovery.home, change.position, std::move(change.bytes)});
    }
    shipment_.emplace(link_, std::move(changes));
  }
  BF_RETURN_IF_ERROR(shipment_->Send());
  link_.shards.NoteLoad(recovery.shard, recovery.home, absl::OkStatus());
  link_.queues().FinishRecovery(recovery, shipment_->changes().back().position, /*complete=*/false);
  return absl::OkStatus();
}

}  // namespace binfleet
