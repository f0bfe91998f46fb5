#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_H_

#include <memory>

#include "server/coordinator/admin/membership_manager.h"
#include "server/coordinator/books/book_catalog.h"
#include "server/coordinator/query/pinned_read.h"
#include "server/coordinator/service/activity.h"
#include "server/coordinator/service/open_tasks.h"
#include "server/coordinator/service/options.h"

namespace binfleet {

// The coordinator's parts. Each uses only those above it.
struct Coordinator {
  // `directory` is null for one that keeps nothing, and otherwise outlives it.
  static absl::StatusOr<std::unique_ptr<Coordinator>> Open(const CoordinatorOptions& options,
                                                           const Credentials& credentials,
                                                           Directory* directory);

  Coordinator(const CoordinatorOptions& options, const Credentials& credentials,
              std::unique_ptr<DurableLog> archive);

  v1::FleetStatus Describe() const;

  // How long a call waits for a worker that is away: until its deadline, if it has one.
  absl::Duration Patience(bool has_deadline) const;
  ReadContext ForReading(CancelCheck wait, bool has_deadline);
  // For a fill that finds no room in the journal. It names the worker that is the likely cause.
  CancelCheck ForFilling(CancelCheck wait, bool has_deadline) const;

  const CoordinatorOptions options;
  const Stopwatch uptime;
  ReadActivity reads;
  const std::unique_ptr<DurableLog> archive;
  WorkerTable workers;
  Journal journal{options.backlog_limit, archive.get()};
  BookCatalog catalog{workers, journal};
  Staging staging{catalog, journal, options.staging_limit};
  PartialSumReducer reducer;
  Registry registry;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_COORDINATOR_H_
