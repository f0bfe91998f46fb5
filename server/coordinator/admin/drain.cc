#include "server/coordinator/admin/drain.h"

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "core/status.h"
#include "server/protocol/heartbeat.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// A call that is repeated after a restart of the coordinator can come before the worker does.
absl::Status AwaitReturn(WorkerId worker, const ShardTable& shards, const CancelCheck& check) {
  if (worker > shards.sequencer().log().recovered().capacity.last_worker()) return absl::OkStatus();
  const MonotonicTime give_up = MonotonicNow() + kAwayAfter;
  while (!shards.workers().Find(worker).ok() && MonotonicNow() < give_up) {
    BF_RETURN_IF_ERROR(check());
    absl::SleepFor(kPollInterval / 10);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<uint64_t> Drain(WorkerId worker, ShardTable& shards, MembershipManager& membership,
                               const CancelCheck& check) {
  WorkerTable& workers = shards.workers();
  if (membership.WasDrained(worker)) return 0;  // The answer was lost.
  BF_RETURN_IF_ERROR(AwaitReturn(worker, shards, check));
  BF_ASSIGN_OR_RETURN(const WorkerTable::Entry before, workers.Find(worker));
  BF_RETURN_IF_ERROR(workers.BeginDrain(worker));
  const absl::Cleanup serve_again = [&] {
    workers.SetDraining(worker, false);
    shards.Reschedule();
  };
  spdlog::info("draining worker {}", worker);
  shards.Reschedule();
  while (true) {
    const absl::StatusOr<bool> empty = shards.IsEmpty(worker);
    BF_RETURN_IF_ERROR(Annotate(empty.status(), "cannot drain worker ", worker));
    if (*empty) break;
    BF_RETURN_IF_ERROR(workers.CheckHealthy(worker));
    BF_RETURN_IF_ERROR(check());
    absl::SleepFor(kPollInterval / 10);
  }
  BF_RETURN_IF_ERROR(membership.Dismiss(worker));
  return before.used;
}

}  // namespace binfleet
