#ifndef BINFLEET_SERVER_COORDINATOR_LOG_MEMORY_LOG_H_
#define BINFLEET_SERVER_COORDINATOR_LOG_MEMORY_LOG_H_

#include <atomic>
#include <map>
#include <vector>

#include "server/coordinator/log/commit_log.h"
#include "server/protocol/random_id.h"

namespace binfleet {

// The log of a fleet that runs --in-memory. It only numbers its entries, and keeps none.
class MemoryLog final : public CommitLog {
 public:
  bool durable() const override { return false; }
  const FleetRecord& recovered() const override { return record_; }
  absl::Status ReadCommits(BookNumber /*book*/, CommitSink /*sink*/) override {
    return absl::OkStatus();
  }

  void AddFrame(const Packet& /*change*/, std::vector<Packet>& /*frames*/) const override {}
  absl::StatusOr<uint64_t> Append(stored_pb::Entry& entry,
                                  std::vector<Packet> /*frames*/) override {
    entry.set_position(++position_);
    return entry.position();
  }

  absl::StatusOr<uint64_t> Sync() override { return synced(); }
  void WhenSynced(std::function<void(absl::StatusOr<uint64_t>)> done) override { done(synced()); }
  uint64_t synced() const override { return position_; }

  absl::Status health() const override { return absl::OkStatus(); }
  absl::Status Fail(const absl::Status& cause) override { return cause; }

  uint64_t bytes() const override { return 0; }
  double fullness() const override { return 0; }
  absl::Duration FullFor() const override { return absl::ZeroDuration(); }

  absl::StatusOr<std::vector<Progress>> SyncAndApply() override { return std::vector<Progress>(); }
  std::vector<BookNumber> DueCheckpoints(WorkerId /*worker*/) const override { return {}; }

  absl::Status Replay(WorkerId /*worker*/, std::map<BookNumber, Gap> gaps, ChangeSink /*send*/,
                      LossSink lose) override {
    for (const auto& [book, gap] : gaps) lose(book, "the coordinator runs --in-memory");
    return absl::OkStatus();
  }

 private:
  const FleetRecord record_ = {.starts = {{0, RandomId()}}};
  std::atomic<uint64_t> position_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_LOG_MEMORY_LOG_H_
