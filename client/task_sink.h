#ifndef BINFLEET_CLIENT_TASK_SINK_H_
#define BINFLEET_CLIENT_TASK_SINK_H_

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "binfleet/v1/batch.pb.h"
#include "client/task_enums.h"
#include "core/ledger_entry.h"
#include "core/task_numbers.h"

namespace binfleet {

// Where one task's batches go: to a fleet, or to a book in this process. Destroying it before
// Commit leaves nothing.
class TaskSink {
 public:
  virtual ~TaskSink() = default;

  virtual absl::Status Add(v1::Batch batch) = 0;
  virtual absl::Status AddEntries(std::span<const LedgerEntry> entries) = 0;
  virtual absl::Status AddNumbers(std::span<const NamedNumber> numbers) = 0;
  virtual absl::StatusOr<Outcome> Commit() = 0;

  // For a fleet's statistics.
  virtual void CountRows(uint64_t /*rows*/) {}
  // The outcome is known early, because the key has counted. More batches would be wasted.
  virtual bool answered() const { return false; }
  // The size of the messages that have been sent.
  virtual uint64_t bytes() const { return 0; }
  // What it holds in order to send them, or to send them again.
  virtual uint64_t memory_bytes() const { return 0; }
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_TASK_SINK_H_
