#ifndef BINFLEET_SERVER_COORDINATOR_LOG_MEMORY_LOG_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_MEMORY_LOG_H_

#include <atomic>
#include <vector>

#include "absl/time/clock.h"
#include "core/cancel_check.h"
#include "server/coordinator/log/commit_log.h"
#include "server/protocol/random_id.h"

namespace binfleet {

// The log of a fleet that runs --in-memory. It only numbers its entries, and keeps none.
class MemoryLog final : public CommitLog {
 public:
  // The store must outlive it.
  explicit MemoryLog(ObjectStore& store) : objects_(store, record_.starts) {}

  bool durable() const override { return false; }
  bool shared() const override { return false; }
  GarbageCollector& objects() override { return objects_; }
  const FleetRecord& recovered() const override { return record_; }
  absl::Status ReadCommits(BookNumber /*book*/, CommitSink /*sink*/) override {
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Append(stored_pb::Entry& entry, EntryData /*data*/) override {
    entry.set_position(++position_);
    return entry.position();
  }

  absl::StatusOr<uint64_t> Sync() override { return synced(); }
  void WhenSynced(SyncWaiter done) override { done(synced()); }
  uint64_t synced() const override { return position_; }
  absl::Status Confirm() override { return absl::OkStatus(); }
  absl::Status CheckHistory(uint64_t /*run*/, uint64_t /*position*/,
                            const std::string& /*who*/) override {
    return absl::OkStatus();
  }

  std::vector<std::function<void()>> SyncForWaiters() override { return {}; }
  void AwaitWaiters() override { absl::SleepFor(kPollInterval); }
  void Maintain() override {}
  void CollectGarbage() override { objects_.Collect().IgnoreError(); }

  absl::Status health() const override { return absl::OkStatus(); }
  absl::Status Fail(const absl::Status& cause) override { return cause; }

  uint64_t bytes() const override { return 0; }
  double fullness() const override { return 0; }
  absl::Duration FullFor() const override { return absl::ZeroDuration(); }

  void Describe(v1::FleetStatus& /*status*/) const override {}
  std::vector<Unsaved> ListUnsaved() const override { return {}; }
  absl::StatusOr<std::vector<LoggedChange>> ReadChanges(ShardKey /*shard*/, LogPosition /*after*/,
                                                        uint64_t /*until*/,
                                                        uint64_t /*max_bytes*/) override {
    return absl::DataLossError("the coordinator runs --in-memory");
  }

 private:
  const FleetRecord record_ = {.starts = {{0, RandomId()}}};
  GarbageCollector objects_;
  std::atomic<uint64_t> position_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_MEMORY_LOG_H_
