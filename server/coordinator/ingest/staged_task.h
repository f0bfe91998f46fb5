#ifndef BINFLEET_SERVER_COORDINATOR_INGEST_STAGED_TASK_H_
#define BINFLEET_SERVER_COORDINATOR_INGEST_STAGED_TASK_H_

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/coordinator/ingest/batch_validator.h"
#include "server/coordinator/ingest/routed_task.h"
#include "server/storage/spill_file.h"

namespace binfleet {

// The batches that an open task has sent, checked and routed, in memory or spilled to disk. Not
// thread-safe.
class StagedTask {
 public:
  // By the histogram's name. The claims must outlive the task.
  using FindClaims = std::function<absl::StatusOr<Claims*>(const std::string&)>;

  // `binner` bins raw events.
  StagedTask(const v1::Task& header, FindClaims find, Backend& binner, SpillFile& spill_file);

  // Takes the request's batches. After an error the task must be abandoned.
  absl::Status Add(const v1::FillRequest& request);
  // Comes after the last Add, and makes the checks that need the whole task.
  absl::Status Seal();

  // Moves the changes to disk. If there is no room, some stay in memory.
  absl::Status Spill();

  uint64_t bytes() const { return bytes_; }  // In memory and on disk.
  uint64_t memory_bytes() const { return bytes_ - spilled_bytes_; }
  uint64_t message_bytes() const { return message_bytes_; }

  // What its commit adds to the backlog, and for which shards.
  uint64_t change_bytes() const;
  std::set<ShardId> shards();

  // Comes last, and brings all changes into memory.
  absl::StatusOr<RoutedTask> TakeRouted();

 private:
  struct SpilledChange {
    BatchValidator* histogram;
    uint32_t payload;
    uint32_t change;
  };

  absl::Status Add(const v1::Batch& batch);
  ShardPayloads& Flush(BatchValidator& histogram);

  const bool has_key_;
  const bool restores_;
  const FindClaims find_;
  Backend& binner_;
  SpillFile& spill_file_;
  std::map<uint32_t, BatchValidator> histograms_;  // By their indices.
  std::optional<SpillQueue> spilled_;
  std::vector<SpilledChange> spill_order_;
  uint64_t bytes_ = 0;
  uint64_t spilled_bytes_ = 0;
  uint64_t message_bytes_ = 0;
  uint64_t binned_rows_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_INGEST_STAGED_TASK_H_
