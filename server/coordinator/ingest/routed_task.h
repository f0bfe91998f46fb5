#ifndef BINFLEET_SERVER_COORDINATOR_INGEST_ROUTED_TASK_H_
#define BINFLEET_SERVER_COORDINATOR_INGEST_ROUTED_TASK_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/histogram_digest.h"
#include "core/tile_set.h"
#include "rpc/packet.h"
#include "server/coordinator/log/segment_writer.h"

namespace binfleet {

// What one task has for one histogram in one shard.
struct ShardPayload {
  ShardId shard = 0;
  RangeSet ranges;  // That the changes touch.
  // At least as many as the changes have entries, and tiles that those lie in. See MaxGrowth.
  uint64_t entries = 0;
  uint64_t tiles = 0;
  // Serialized, without their home and position. The log and the call to the worker share these
  // bytes. One that has been spilled to disk is null. The lead has none of a follower's segment.
  std::vector<Packet> changes;
  Extents extents;  // Where they lie in the segment, if the task has one.
};

struct RoutedHistogram {
  std::string name;
  uint32_t index = 0;
  uint64_t magnitude = 0;  // See MagnitudeOfWeights.
  bool weighted = false;
  // The first if the task has a key, and otherwise the second. Neither if it filled nothing here.
  std::optional<HistogramDigest> digest;
  std::shared_ptr<const FilledHistogram> filled;
  std::vector<uint64_t> blocks;  // In the order in which their labels will appear.
  std::vector<uint64_t> units;   // See RangeAssigner.
  std::vector<ShardId> owners;   // Of those.
  std::vector<ShardPayload> payloads;
};

// All that a commit needs of a task's batches, wherever they were routed.
struct RoutedTask {
  std::vector<RoutedHistogram> histograms;
  std::string segment;   // Empty if its changes go into the log itself.
  std::string follower;  // The address of the one that wrote the segment, if any did.
  uint64_t rows = 0;
  uint64_t message_bytes = 0;
};

// Writes the task's changes to the store. That comes before the verdict and takes no lock, so a
// slow store holds up no small task. Changes that do not count are never referred to.
absl::Status WriteSegment(ObjectAccess& store, const std::string& name, RoutedTask& task);

// It takes the changes along only if there is no segment.
lead_pb::Proposal ToProto(const RoutedTask& task);
// Leaves `segment` and `follower` to the caller.
absl::StatusOr<RoutedTask> FromProto(const lead_pb::Proposal& message);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_INGEST_ROUTED_TASK_H_
