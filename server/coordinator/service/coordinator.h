#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_H_

#include <atomic>
#include <memory>

#include <set>
#include <vector>
#include "kernels/backend.h"
#include "server/coordinator/admin/membership_manager.h"
#include "server/coordinator/books/book_catalog.h"
#include "server/coordinator/delivery/backpressure.h"
#include "server/coordinator/ingest/open_tasks.h"
#include "server/coordinator/query/pinned_read.h"
#include "server/coordinator/service/activity.h"
#include "server/coordinator/service/options.h"
#include "server/storage/directory.h"
#include "server/storage/spill_file.h"
#include "server/store/spill_store.h"

namespace binfleet {

// What a coordinator needs of the world. A simulation replaces all of it.
struct CoordinatorEnvironment {
  WorkerConnector connect;
  // Both are null for a fleet in memory, and otherwise outlive the coordinator.
  Directory* directory = nullptr;
  ObjectStore* store = nullptr;
  const Clock* clock = &Clock::Real();
  LoopStarter start_loop = StartThread;
};

// The coordinator's parts. Each uses only those above it.
struct Coordinator {
  static absl::StatusOr<std::unique_ptr<Coordinator>> Open(
      const CoordinatorOptions& options, const CoordinatorEnvironment& environment);

  // `durable_log` is null for a fleet in memory.
  Coordinator(const CoordinatorOptions& options, const CoordinatorEnvironment& environment,
              std::unique_ptr<CommitLog> durable_log);

  v1::FleetStatus Describe() const;

  // How long a call waits for shards that have no home: until its deadline, if it has one.
  absl::Duration WorkerTimeout(bool has_deadline) const;
  ReadContext ForReading(CancelCheck check, bool has_deadline);
  // For a fill that waits for room. If a shard that cannot be saved is the likely cause, the wait
  // is limited and its errors say why.
  CancelCheck ForFilling(BookNumber book, std::set<ShardId> own, CancelCheck check,
                         bool has_deadline);
  // Smaller fills are staged and committed on gRPC's thread, which takes about as long as waking
  // another would.
  static constexpr size_t kInlineFillBytes = size_t{16} << 10;

  const CoordinatorOptions options;
  const Stopwatch uptime;
  FillActivity fills;
  ReadActivity reads;
  // What failed tasks have freed since the allocator was last told to return memory to the system.
  std::atomic<uint64_t> bytes_to_trim = 0;

  const std::unique_ptr<Backend> binner;  // For raw events.
  SpillFile spill_file{options.spill_dir, options.spill_limit};
  const std::unique_ptr<ObjectStore> spill_store = NewSpillStore(spill_file);
  const std::unique_ptr<CommitLog> log;
  WorkerTable workers;
  Sequencer sequencer{*log, options.backlog_limit / 4};
  ShardTable shards{{options.journal_limit, absl::Seconds(options.checkpoint_interval_seconds),
                     options.min_checkpoint_bytes},
                    workers,
                    sequencer};
  Backpressure backpressure{{options.backlog_limit, options.staging_limit,
                             log->durable() ? options.journal_limit : UINT64_MAX},
                            sequencer};
  OpenTasks open_tasks{options.staging_limit};
  BookCatalog catalog{shards};
  PartialSumReducer reducer;
  MembershipManager membership;

  Executor fill_executor;       // For work that keeps a core busy, and never waits for long.
  Executor store_executor{16};  // For commits that write a segment first.
  ReadScheduler read_scheduler{options.read_memory};
  std::vector<std::unique_ptr<Loop>> loops;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_H_
