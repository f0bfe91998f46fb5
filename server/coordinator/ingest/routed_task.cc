#include "server/coordinator/ingest/routed_task.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/ledger_codec.h"

namespace binfleet {
namespace {

absl::Status Malformed() { return Invalid("a follower's proposal is malformed"); }

void SetPayload(const ShardPayload& payload, lead_pb::Proposal::Payload& message) {
  message.set_shard(payload.shard);
  const std::vector<uint64_t> words = payload.ranges.ToWords();
  AppendBytes(std::span(words), *message.mutable_ranges());
  message.set_entries(payload.entries);
  message.set_tiles(payload.tiles);
  *message.mutable_extents() = payload.extents;
  if (!payload.extents.empty()) return;
  for (const Packet& change : payload.changes) message.add_changes(*change);
}

void SetDigest(const HistogramDigest& digest, lead_pb::Proposal::Digest& message) {
  AppendBytes(std::span(&digest.weights, 1), *message.mutable_weights());
  if (digest.samples) AppendBytes(std::span(&*digest.samples, 1), *message.mutable_samples());
  message.set_has_variances(digest.has_variances);
}

std::optional<ValueSums> SumsOf(const std::string& bytes) {
  const std::span<const ValueSums> sums = ViewAs<ValueSums>(bytes);
  return sums.size() == 1 ? std::optional(sums[0]) : std::nullopt;
}

absl::StatusOr<RoutedHistogram> HistogramOf(const lead_pb::Proposal::Histogram& message,
                                            const LedgerTables& declared) {
  RoutedHistogram routed = {.name = message.name(),
                            .index = message.index(),
                            .magnitude = message.magnitude(),
                            .weighted = message.weighted(),
                            .blocks = {message.blocks().begin(), message.blocks().end()},
                            .units = {message.units().begin(), message.units().end()},
                            .owners = {message.owners().begin(), message.owners().end()}};
  if (message.has_filled()) {
    if (message.filled() >= declared.histograms.size()) return Malformed();
    routed.filled = declared.histograms[message.filled()];
  }
  if (message.has_digest()) {
    const std::optional<ValueSums> weights = SumsOf(message.digest().weights());
    if (!weights || routed.filled == nullptr) return Malformed();
    routed.digest = {std::exchange(routed.filled, nullptr), *weights,
                     SumsOf(message.digest().samples()), message.digest().has_variances()};
  }
  for (const lead_pb::Proposal::Payload& one : message.payloads()) {
    if (std::ranges::find(routed.owners, one.shard()) == routed.owners.end()) return Malformed();
    ShardPayload& payload = routed.payloads.emplace_back();
    payload = {one.shard(),
               RangeSet::FromWords(ViewAs<uint64_t>(one.ranges())),
               one.entries(),
               one.tiles(),
               {},
               one.extents()};
    for (const std::string& change : one.changes()) {
      payload.changes.push_back(std::make_shared<const std::string>(change));
    }
  }
  return routed;
}

}  // namespace

absl::Status WriteSegment(ObjectAccess& store, const std::string& name, RoutedTask& task) {
  std::vector<ShardPayload*> payloads;
  for (RoutedHistogram& histogram : task.histograms) {
    for (ShardPayload& payload : histogram.payloads) payloads.push_back(&payload);
  }
  // A replay then reads each shard's changes in one piece.
  std::ranges::stable_sort(payloads, {}, &ShardPayload::shard);
  SegmentWriter writer(store, task.segment = name);
  for (ShardPayload* payload : payloads) {
    for (const Packet& change : payload->changes) {
      BF_RETURN_IF_ERROR(writer.Add(change, payload->extents));
    }
  }
  return writer.Flush();
}

lead_pb::Proposal ToProto(const RoutedTask& task) {
  lead_pb::Proposal message;
  message.set_rows(task.rows);
  message.set_message_bytes(task.message_bytes);
  LedgerTables declared;
  for (const RoutedHistogram& routed : task.histograms) {
    lead_pb::Proposal::Histogram& histogram = *message.add_histograms();
    histogram.set_name(routed.name);
    histogram.set_index(routed.index);
    histogram.set_magnitude(routed.magnitude);
    histogram.set_weighted(routed.weighted);
    if (routed.digest) SetDigest(*routed.digest, *histogram.mutable_digest());
    if (const auto& filled = routed.digest ? routed.digest->filled : routed.filled) {
      AppendDeclaration(filled, declared, *message.mutable_filled());
      histogram.set_filled(declared.histograms.Number(filled));
    }
    histogram.mutable_blocks()->Add(routed.blocks.begin(), routed.blocks.end());
    histogram.mutable_units()->Add(routed.units.begin(), routed.units.end());
    histogram.mutable_owners()->Add(routed.owners.begin(), routed.owners.end());
    for (const ShardPayload& payload : routed.payloads)
      SetPayload(payload, *histogram.add_payloads());
  }
  return message;
}

absl::StatusOr<RoutedTask> FromProto(const lead_pb::Proposal& message) {
  LedgerTables declared;
  BF_RETURN_IF_ERROR(FromProto(message.filled(), declared).status());
  RoutedTask task = {.rows = message.rows(), .message_bytes = message.message_bytes()};
  for (const lead_pb::Proposal::Histogram& histogram : message.histograms()) {
    BF_ASSIGN_OR_RETURN(task.histograms.emplace_back(), HistogramOf(histogram, declared));
  }
  return task;
}

}  // namespace binfleet
