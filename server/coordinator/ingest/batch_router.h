#ifndef BINFLEET_SERVER_COORDINATOR_INGEST_BATCH_ROUTER_H_
#define BINFLEET_SERVER_COORDINATOR_INGEST_BATCH_ROUTER_H_

#include <cstdint>
#include <span>

#include "core/batch.h"
#include "server/coordinator/ingest/row_partitioner.h"
#include "server/coordinator/ingest/shard_payloads.h"

namespace binfleet {

// Sorts one task's data for one histogram into payloads: by bin range if it is sharded, and batch
// by batch if it is replicated. Cell numbers are the fleet's.
class BatchRouter {
 public:
  explicit BatchRouter(Claims& claims)
      : layout_(*claims.histogram().layout), payloads_(claims), partitioner_(payloads_) {}

  // Comes before each batch.
  absl::Status StartBatch();

  // For a replicated histogram alone. `blocks` are those that the events touch.
  absl::Status Route(const Events& events, std::span<const uint64_t> blocks);
  absl::Status Route(const BinnedRows& rows) { return partitioner_.Partition(rows); }
  absl::Status Route(const Sums& sums);

  // Completes the payloads, which lack the latest rows until then.
  ShardPayloads& Flush();
  const ShardPayloads& payloads() const { return payloads_; }

  // With the changes that have been spilled.
  uint64_t bytes() const {
    return payloads_.change_bytes() + payloads_.bookkeeping_bytes() + partitioner_.bytes();
  }

 private:
  const Layout& layout_;
  ShardPayloads payloads_;
  RowPartitioner partitioner_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_INGEST_BATCH_ROUTER_H_
