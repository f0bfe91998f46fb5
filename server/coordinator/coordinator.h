#ifndef BINFLEET_SERVER_COORDINATOR_COORDINATOR_H_
#define BINFLEET_SERVER_COORDINATOR_COORDINATOR_H_

#include "server/coordinator/catalog.h"
#include "server/coordinator/merger.h"
#include "server/coordinator/options.h"
#include "server/coordinator/registry.h"
#include "server/coordinator/staging.h"

namespace binfleet {

// The coordinator's parts. Each uses only those above it.
struct Coordinator {
  Coordinator(const CoordinatorOptions& options, const Credentials& credentials)
      : options(options), registry(roster, journal, catalog, credentials) {}

  v1::FleetStatus Describe() const {
    v1::FleetStatus status;
    status.set_version(kVersion);
    for (const Roster::Entry& entry : roster.List()) {
      const wire::RegisterRequest& registration = entry.member->registration;
      v1::FleetStatus::Worker& worker = *status.add_workers();
      worker.set_id(entry.member->id());
      worker.set_address(registration.address());
      worker.set_device(registration.device());
      worker.set_model(registration.model());
      worker.set_memory_budget(entry.budget());
      worker.set_memory_used(entry.used);
      worker.set_away(entry.away());
    }
    *status.mutable_merges() = merger.Describe();
    status.set_staged_bytes(staging.bytes());
    status.set_backlog_bytes(journal.backlog_bytes());
    return status;
  }

  const CoordinatorOptions options;
  Roster roster;
  Journal journal{options.backlog_limit};
  Catalog catalog{roster, journal};
  Staging staging{catalog, journal, options.staging_limit};
  Merger merger;
  Registry registry;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_COORDINATOR_H_
