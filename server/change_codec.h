// The worker protocol's messages, to and from what backends take.
#ifndef BINFLEET_SERVER_CHANGE_CODEC_H_
#define BINFLEET_SERVER_CHANGE_CODEC_H_

#include "absl/status/statusor.h"
#include "core/batch.h"
#include "core/plan.h"
#include "server/wire.h"

namespace binfleet {

// The memory that a change takes while it waits.
uint64_t Footprint(const wire::Change& change);

wire::Events ToProto(const Events& events);
wire::Tiles ToProto(std::span<const uint64_t> tiles);
wire::Term ToProto(const PlannedTerm& term);

std::span<const uint64_t> ViewTiles(const wire::Tiles& message);

// The coordinator has checked the values. These check only that the lengths agree.
absl::StatusOr<Events> ViewEvents(const wire::Events& message, const Layout& layout);
absl::StatusOr<Entries> ViewEntries(const wire::Entries& message, const Layout& layout);
absl::StatusOr<Sums> ViewSums(const wire::Sums& message, const Layout& layout);
absl::StatusOr<Projection> FromProto(const wire::Term& message, const Layout& layout);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_CHANGE_CODEC_H_
