#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_H_

#include <atomic>
#include <memory>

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

namespace binfleet {

// The coordinator's parts. Each uses only those above it.
struct Coordinator {
  // `directory` is null for one that runs in memory, and otherwise outlives it.
  static absl::StatusOr<std::unique_ptr<Coordinator>> Open(const CoordinatorOptions& options,
                                                           WorkerConnector connect,
                                                           Directory* directory);

  Coordinator(const CoordinatorOptions& options, WorkerConnector connect,
              std::unique_ptr<CommitLog> log);

  v1::FleetStatus Describe() const;

  // How long a call waits for a worker that is away: until its deadline, if it has one.
  absl::Duration WorkerTimeout(bool has_deadline) const;
  ReadContext ForReading(CancelCheck check, bool has_deadline);
  // For a fill that waits for room. If a worker in trouble is the likely cause, the wait is limited
  // and its errors name that worker.
  CancelCheck ForFilling(const Backpressure::Request& request, CancelCheck check,
                         bool has_deadline) const;
  // Smaller fills are staged and committed on gRPC's thread, which takes about as long as waking
  // another would. Not with a durable log, where a commit may wait for the disk.
  size_t InlineFillBytes() const { return log->durable() ? 0 : size_t{16} << 10; }

  const CoordinatorOptions options;
  const Stopwatch uptime;
  FillActivity fills;
  ReadActivity reads;
  // What failed tasks have freed since the allocator was last told to return memory to the system.
  std::atomic<uint64_t> bytes_to_trim = 0;

  const std::unique_ptr<Backend> binner;  // For raw events.
  SpillFile spill_file{options.spill_dir, options.spill_limit};
  const std::unique_ptr<CommitLog> log;
  WorkerTable workers;
  Sequencer sequencer{*log};
  Backpressure backpressure{{options.backlog_limit, options.staging_limit,
                             log->durable() ? options.journal_limit : UINT64_MAX},
                            sequencer,
                            workers};
  OpenTasks open_tasks{options.staging_limit};
  BookCatalog catalog{workers, sequencer};
  PartialSumReducer reducer;
  MembershipManager membership;

  Executor fill_executor;  // For work that keeps a core busy, and never waits for long.
  ReadScheduler read_scheduler{options.read_memory};
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_H_
