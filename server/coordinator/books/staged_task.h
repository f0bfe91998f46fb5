#ifndef BINFLEET_SERVER_COORDINATOR_BOOKS_STAGED_TASK_H_
#define BINFLEET_SERVER_COORDINATOR_BOOKS_STAGED_TASK_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "server/coordinator/books/book_state.h"
#include "server/coordinator/ingest/batch_validator.h"
#include "server/storage/spill_file.h"

namespace binfleet {

absl::StatusOr<TaskHeader> ParseTaskHeader(const v1::Task& message);

// All that an open task has sent, checked and routed, in memory or spilled to disk. Destroying it
// before its commit leaves nothing. Not thread-safe.
class StagedTask {
 public:
  // `binner` bins raw events.
  StagedTask(BookPtr book, TaskHeader header, Backend& binner, SpillFile& spill_file);

  // After an error the task must be abandoned.
  absl::Status Add(const v1::FillRequest& request);
  // The error was that the workers could never hold the task's tiles.
  bool cannot_fit() const;

  // Comes after the last Add, and makes the checks that need the whole task.
  absl::Status Seal();

  // Moves the changes to disk. If there is no room, some stay in memory.
  absl::Status Spill();
  absl::Status LoadSpilled();

  uint64_t bytes() const { return bytes_; }  // In memory and on disk.
  uint64_t memory_bytes() const { return bytes_ - spilled_bytes_; }
  // What its commit adds to the backlog, and for which shards.
  uint64_t change_bytes() const;
  std::set<ShardId> shards();

  BookState& book() const { return *book_; }
  const TaskHeader& header() const { return header_; }
  std::vector<BatchValidator*> histograms();
  // The entries of tasks whose cells were summed elsewhere.
  const std::vector<LedgerEntry>& carried() const { return carried_; }

  uint64_t rows() const;
  uint64_t message_bytes() const { return message_bytes_; }

 private:
  struct SpilledChange {
    BatchValidator* histogram;
    uint32_t payload;
    uint32_t change;
  };

  absl::StatusOr<HistogramPtr> Find(const std::string& histogram);
  absl::Status Add(const v1::Batch& batch);
  ShardPayloads& Flush(BatchValidator& histogram);

  const BookPtr book_;  // First, since the validators release their claims in it.
  TaskHeader header_;
  Backend& binner_;
  SpillFile& spill_file_;
  SchemaPtr schema_;
  std::vector<HistogramPtr> in_use_;  // By the validators, which may outlast an edit.
  std::map<uint32_t, BatchValidator> histograms_;
  std::vector<NamedNumber> numbers_;  // Seal moves them into the header.
  std::vector<LedgerEntry> carried_;
  LedgerTables declared_;
  std::optional<SpillQueue> spilled_;
  std::vector<SpilledChange> spill_order_;
  uint64_t bytes_ = 0;
  uint64_t spilled_bytes_ = 0;
  uint64_t message_bytes_ = 0;
  uint64_t binned_rows_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_BOOKS_STAGED_TASK_H_
