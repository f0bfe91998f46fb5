// Stand-ins for the clock and the workers, for unit tests of the coordinator.
#ifndef BINFLEET_TESTS_SERVER_FAKES_H_
#define BINFLEET_TESTS_SERVER_FAKES_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "core/check.h"
#include "core/clock.h"
#include "server/coordinator/cluster/worker_table.h"

namespace binfleet {

class FakeClock final : public Clock {
 public:
  MonotonicTime Now() const override { return absl::Milliseconds(milliseconds_.load()); }
  void Advance(absl::Duration step) { milliseconds_ += absl::ToInt64Milliseconds(step); }

 private:
  std::atomic<int64_t> milliseconds_ = 0;
};

// Notes the positions of the changes that it is sent.
struct FakeWorker {
  std::vector<uint64_t> positions() {
    const std::lock_guard lock(mutex);
    return applied;
  }

  std::atomic<bool> reachable = true;
  std::mutex mutex;
  std::vector<uint64_t> applied;
};

class FakeWorkerClient final : public WorkerClient {
 public:
  explicit FakeWorkerClient(FakeWorker& worker) : worker_(worker) {}

  absl::StatusOr<worker_pb::ApplyResponse> Apply(std::span<const ApplyMessage> messages,
                                                 const CancelCheck& /*check*/) override {
    if (!worker_.reachable) return absl::UnavailableError("no route");
    const std::lock_guard lock(worker_.mutex);
    for (const ApplyMessage& pieces : messages) {
      std::string bytes;
      for (const Packet& piece : pieces) bytes += *piece;
      worker_pb::ApplyRequest request;
      BF_CHECK(request.ParseFromString(bytes));
      for (const auto& change : request.changes()) worker_.applied.push_back(change.position());
    }
    return worker_pb::ApplyResponse();
  }
  std::unique_ptr<PieceStream> Collect(const worker_pb::CollectRequest& /*request*/,
                                       const CancelCheck& /*check*/) override {
    return nullptr;
  }
  absl::StatusOr<worker_pb::Place> Checkpoint(const worker_pb::CheckpointRequest& /*request*/,
                                              const CancelCheck& /*check*/) override {
    return worker_pb::Place();
  }
  absl::StatusOr<worker_pb::CommunicatorId> NewCommunicator(
      const worker_pb::Membership& /*membership*/, const CancelCheck& /*check*/) override {
    return absl::UnimplementedError("no GPU");
  }
  absl::Status JoinCommunicator(const worker_pb::JoinRequest& /*request*/,
                                const CancelCheck& /*check*/) override {
    return absl::UnimplementedError("no GPU");
  }

 private:
  FakeWorker& worker_;
};

// A worker that is never called.
inline WorkerPtr MakeWorker(WorkerId id, uint64_t budget) {
  WorkerHandle handle;
  handle.membership.set_worker(id);
  handle.profile.set_memory_budget(budget);
  return std::make_shared<const WorkerHandle>(std::move(handle));
}

// A serialized change of about this size, which is never coalesced with another.
inline Packet MakeChange(size_t bytes) {
  worker_pb::Change change;
  change.mutable_events()->mutable_weight()->mutable_array()->mutable_data()->resize(bytes);
  return Pack(change);
}

template <typename Predicate>
bool Eventually(const Predicate& holds) {
  const MonotonicTime deadline = MonotonicNow() + absl::Minutes(1);
  while (!holds() && MonotonicNow() < deadline) absl::SleepFor(absl::Milliseconds(1));
  return holds();
}

}  // namespace binfleet

#endif  // BINFLEET_TESTS_SERVER_FAKES_H_
