#ifndef BINFLEET_SERVER_COORDINATOR_SHARDS_CELL_CHARGE_H_
#define BINFLEET_SERVER_COORDINATOR_SHARDS_CELL_CHARGE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "server/protocol/log_position.h"

namespace binfleet {

// An upper bound on the memory that one histogram takes in one shard, on any worker and at any
// point of a replay. A task is charged the most that it could need. Its worker then reports what it
// did need, and the rest is refunded. Not thread-safe.
class CellCharge {
 public:
  struct Growth {
    // Marks a task that also makes every tile of the shard's ranges dense.
    static constexpr uint64_t kAllDense = UINT64_MAX;

    uint64_t range_bytes = 0;  // What its new ranges would take if they were dense.
    uint64_t max_bytes = 0;    // See MaxGrowth.
    bool is_reported = false;  // Otherwise the charge is final.
  };

  CellCharge() = default;
  // From the log, whose last change for the shard is at `position`.
  CellCharge(uint64_t range_bytes, uint64_t bytes, LogPosition position)
      : range_bytes_(range_bytes), bytes_(bytes), reported_at_(position) {}

  uint64_t bytes() const { return bytes_; }
  // The most that reports could still refund.
  uint64_t refundable() const;

  uint64_t BytesAfter(const Growth& growth) const;

  // Whether the lists are so full that arrays, which fill several times as fast, would waste
  // little.
  bool HasCrowdedLists(const Growth& growth) const;

  // One of the next two follows each Add, before the next.
  void Add(const Growth& growth);
  void SetPosition(LogPosition last_change);
  void Undo(const Growth& growth);

  // The histogram took this much once the changes up to `applied` had been made.
  void Report(LogPosition applied, uint64_t bytes, uint64_t listed_bytes = 0);

 private:
  struct Unreported {
    LogPosition position;
    uint64_t bytes;
  };

  void Refund();

  uint64_t range_bytes_ = 0;
  uint64_t bytes_ = 0;
  uint64_t bytes_before_ = 0;  // For Undo.
  LogPosition reported_at_;
  std::optional<uint64_t> reported_;
  uint64_t reported_listed_ = 0;
  std::vector<Unreported> unreported_;  // In the order of the log.
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SHARDS_CELL_CHARGE_H_
