#ifndef BINFLEET_SERVER_COORDINATOR_INGEST_ROW_PARTITIONER_H_
#define BINFLEET_SERVER_COORDINATOR_INGEST_ROW_PARTITIONER_H_

#include <cstdint>
#include <tuple>
#include <vector>

#include "server/coordinator/ingest/batch_router.h"

namespace binfleet {

// Deals binned rows out to a router's payloads. Every row of a task passes through here, so it asks
// the router only about tiles that it has not just seen, and fills large changes across batches.
class RowPartitioner {
 public:
  explicit RowPartitioner(BatchRouter& router);

  absl::Status Deal(const BinnedRows& rows);

  // Hands its changes and their tiles to the router, and forgets who owns what.
  void Flush();

  // Of the changes that it has not handed over.
  uint64_t bytes() const { return bytes_; }

 private:
  // Up to 64 tiles in a row, all of one range.
  struct Group {
    uint64_t number = kDropped;
    uint64_t touched = 0;  // A bit for each tile of the 64 that it lies among.
    BatchRouter::Slot slot = 0;
  };

  // What is on its way to one payload.
  struct Hand {
    std::vector<uint32_t> picks;  // Positions in the present rows.
    worker_pb::Change change;
    uint64_t bytes = 0;
  };

  // All that rows must agree on to share a change: wide cells, then weights and samples.
  using Values = std::tuple<ColumnType, bool, uint64_t>;
  using Form = std::tuple<bool, Values, Values>;

  absl::Status Pick(const BinnedRows& rows);
  absl::Status Replace(Group& group, uint64_t tile);
  void Report(const Group& group);
  void Close(BatchRouter::Slot slot);
  void CloseAll();

  BatchRouter& router_;
  const int tile_shift_;
  const int group_shift_;      // From a tile to its group.
  std::vector<Group> groups_;  // A direct-mapped cache, which grows with `entries_`.
  uint64_t entries_ = 0;
  std::vector<Hand> hands_;  // By slot.
  Form form_;
  uint64_t bytes_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_INGEST_ROW_PARTITIONER_H_
