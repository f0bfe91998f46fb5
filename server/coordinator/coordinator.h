#ifndef BINFLEET_SERVER_COORDINATOR_COORDINATOR_H_
#define BINFLEET_SERVER_COORDINATOR_COORDINATOR_H_

#include <memory>

#include "server/coordinator/activity.h"
#include "server/coordinator/catalog.h"
#include "server/coordinator/options.h"
#include "server/coordinator/reading.h"
#include "server/coordinator/registry.h"
#include "server/coordinator/staging.h"

namespace binfleet {

// The coordinator's parts. Each uses only those above it.
struct Coordinator {
  // `directory` is null for one that keeps nothing, and otherwise outlives it.
  static absl::StatusOr<std::unique_ptr<Coordinator>> Open(const CoordinatorOptions& options,
                                                           const Credentials& credentials,
                                                           Directory* directory);

  Coordinator(const CoordinatorOptions& options, const Credentials& credentials,
              std::unique_ptr<Archive> archive);

  v1::FleetStatus Describe() const;

  // How long a call waits for a worker that is away: until its deadline, if it has one.
  absl::Duration Patience(bool has_deadline) const;
  ReadContext ForReading(KeepWaiting wait, bool has_deadline);
  // For a fill that finds no room in the journal. It names the worker that is the likely cause.
  KeepWaiting ForFilling(KeepWaiting wait, bool has_deadline) const;

  const CoordinatorOptions options;
  const Stopwatch uptime;
  ReadActivity reads;
  const std::unique_ptr<Archive> archive;
  Roster roster;
  Journal journal{options.backlog_limit, archive.get()};
  Catalog catalog{roster, journal};
  Staging staging{catalog, journal, options.staging_limit};
  Merger merger;
  Registry registry;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_COORDINATOR_H_
