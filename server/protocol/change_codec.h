// The worker protocol's changes, to and from what backends take.
#ifndef BINFLEET_SERVER_PROTOCOL_CHANGE_CODEC_H_
#define BINFLEET_SERVER_PROTOCOL_CHANGE_CODEC_H_

#include <string>
#include <tuple>

#include "absl/status/statusor.h"
#include "core/batch.h"
#include "core/layout.h"
#include "server/protocol/messages.h"

namespace binfleet {

// The memory that a serialized change takes while it waits, with its place in a queue.
inline uint64_t Footprint(const std::string& change) { return change.size() + 256; }

worker_pb::Events ToProto(const Events& events);
worker_pb::Tiles ToProto(std::span<const uint64_t> tiles);

std::span<const uint64_t> ViewTiles(const worker_pb::Tiles& message);

// The coordinator has checked the values. These check only that the lengths agree.
absl::StatusOr<Events> ViewEvents(const worker_pb::Events& message, const Layout& layout);
absl::StatusOr<Entries> ViewEntries(const worker_pb::Entries& message, const Layout& layout);
absl::StatusOr<Sums> ViewSums(const worker_pb::Sums& message, const Layout& layout);

// Equal for entries that can be joined: the types of their arrays, and their scalars.
using EntriesForm = std::tuple<int, int, std::string, int, std::string>;
EntriesForm FormOf(const worker_pb::Entries& entries);
// Both have one form.
void Append(const worker_pb::Entries& from, worker_pb::Entries& to);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_PROTOCOL_CHANGE_CODEC_H_
