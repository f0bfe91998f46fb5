#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_H_

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "kernels/backend.h"
#include "server/coordinator/admin/follower_table.h"
#include "server/coordinator/admin/membership_manager.h"
#include "server/coordinator/books/book_catalog.h"
#include "server/coordinator/delivery/backpressure.h"
#include "server/coordinator/ingest/open_tasks.h"
#include "server/coordinator/query/pinned_read.h"
#include "server/coordinator/service/activity.h"
#include "server/coordinator/service/options.h"
#include "server/storage/database.h"
#include "server/storage/directory.h"
#include "server/storage/spill_file.h"
#include "server/store/spill_store.h"

namespace binfleet {

// What a coordinator needs of the world. A simulation replaces all of it.
struct CoordinatorEnvironment {
  // A database that other coordinators use too, and the lease under which to take it over.
  struct SharedDatabase {
    DatabaseConnector connect;
    uint64_t epoch = 0;
    CancelCheck check;
    lead_pb::LogMark seen;  // By this process so far.
  };

  WorkerConnector connect;
  // A durable fleet has a store and one of the other two. They outlive the coordinator.
  Directory* directory = nullptr;
  std::optional<SharedDatabase> shared = std::nullopt;
  ObjectStore* store = nullptr;
  const Clock* clock = &Clock::Real();
  LoopStarter start_loop = StartThread;
  size_t answer_threads = 4;  // With 0, the log's loop answers the calls that waited for its sync.
  // Sets this process's address and its store's errors.
  std::function<void(v1::FleetStatus::Coordinator&)> describe_process = [](auto& /*self*/) {};
};

// The parts of a coordinator that leads. Each uses only those above it.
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
  const CoordinatorOptions options;
  const Stopwatch uptime;
  FillActivity fills;
  ReadActivity reads;
  Counter routed_bytes;
  const std::function<void(v1::FleetStatus::Coordinator&)> describe_process;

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
  PartialSumReducer reducer{workers.clock()};
  MembershipManager membership;
  FollowerTable followers;

  Executor fill_executor;       // For work that keeps a core busy, and never waits for long.
  Executor store_executor{16};  // For commits that write a segment first.
  Executor answer_executor;
  ReadScheduler read_scheduler{options.read_memory};
  std::vector<std::unique_ptr<Loop>> loops;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_H_
