#ifndef BINFLEET_CLIENT_UPLOAD_H_
#define BINFLEET_CLIENT_UPLOAD_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "binfleet/v1/fleet.pb.h"
#include "client/connection.h"
#include "client/replay_buffer.h"
#include "client/task_sink.h"
#include "core/book_ref.h"
#include "core/ledger_entry.h"
#include "core/ledger_tables.h"

namespace binfleet {

// Carries one task's batches to the fleet, and all of them again if the connection breaks. Nothing
// is sent until a message is full, so a small task is a single round trip.
class Upload : public TaskSink {
 public:
  Upload(std::shared_ptr<const Connection> connection, const BookRef& book,
         const std::optional<TaskKey>& key, const TaskOptions& options, Restore restore);

  absl::Status Add(v1::Batch batch) override;
  absl::Status AddEntries(std::span<const LedgerEntry> entries) override;
  absl::Status AddNumbers(std::span<const NamedNumber> numbers) override;
  void CountRows(uint64_t rows) override { request_.set_rows(request_.rows() + rows); }
  absl::StatusOr<Outcome> Commit() override;

  bool answered() const override { return outcome_.has_value(); }
  uint64_t bytes() const override { return bytes_; }
  uint64_t memory_bytes() const override { return request_bytes_ + packets_.memory_bytes(); }

 private:
  absl::Status SendIfFull(size_t added_bytes);
  absl::Status Send();
  absl::Status Attempt(const Channel& channel);
  bool MayRepeat() const;

  const std::shared_ptr<const Connection> connection_;
  const bool has_key_;
  v1::FillRequest request_;
  LedgerTables declared_;
  size_t request_bytes_ = 0;
  uint64_t bytes_ = 0;

  std::optional<Call> call_;
  Connection::Route route_;
  ReplayBuffer packets_;
  size_t written_ = 0;  // How many of `packets_` have been written to `call_`.
  std::optional<MonotonicTime> commit_time_;
  std::optional<Outcome> outcome_;
};

}  // namespace binfleet

#endif  // BINFLEET_CLIENT_UPLOAD_H_
