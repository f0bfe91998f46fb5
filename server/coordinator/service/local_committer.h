#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_LOCAL_COMMITTER_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_LOCAL_COMMITTER_H_

#include <optional>

#include "server/coordinator/books/open_task.h"
#include "server/coordinator/service/committer.h"
#include "server/coordinator/service/coordinator.h"

namespace binfleet {

// Decides a task on the lead.
class LocalCommitter final : public Committer {
 public:
  // `check` and `has_deadline` are those of the client's call.
  LocalCommitter(Coordinator& coordinator, CancelCheck check, bool has_deadline)
      : coordinator_(coordinator), check_(std::move(check)), has_deadline_(has_deadline) {}

  void Open(const v1::Task& task, Done done) override { done(Open(task)); }
  absl::StatusOr<Claims*> Find(const std::string& histogram) override;
  absl::Status AddLedger(const v1::FillRequest& request) override;
  bool TryReserve(const Room& room) override;
  void AwaitRoom(const Room& room, std::function<void(absl::Status)> done) override;
  bool needs_segment() const override { return segment_ != nullptr; }
  void Commit(RoutedTask routed, Done done) override { done(Commit(std::move(routed))); }
  void Abandon() override;
  void Finish(Outcome outcome, Done done) override;

  Outcome Open(const v1::Task& task);
  OpenTask& task() { return *task_; }
  // Empty if the task needs none. The name is pinned until the task ends.
  std::string segment() const { return needs_segment() ? *segment_ : ""; }
  // It writes the segment, unless a follower has.
  Outcome Commit(RoutedTask routed);

 private:
  Backpressure::Request RequestFor(const Room& room) const;
  void TakeRoom(Backpressure::Reservation reservation, uint64_t bytes);

  Coordinator& coordinator_;
  const CancelCheck check_;
  const bool has_deadline_;
  std::optional<OpenTask> task_;
  Backpressure::Reservation reservation_;
  ObjectPin segment_;
  Stopwatch commit_time_;
  uint64_t rows_ = 0;
  uint64_t message_bytes_ = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_LOCAL_COMMITTER_H_
