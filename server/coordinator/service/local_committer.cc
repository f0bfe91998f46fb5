#include "server/coordinator/service/local_committer.h"

#include <utility>

#include "core/status.h"
#include "server/coordinator/books/commit.h"

namespace binfleet {

Committer::Outcome LocalCommitter::Open(const v1::Task& task) {
  if (coordinator_.open_tasks.closed())
    return absl::UnavailableError("the coordinator is stopping");
  BF_ASSIGN_OR_RETURN(TaskHeader header, ParseTaskHeader(task));
  BF_ASSIGN_OR_RETURN(BookPtr book, coordinator_.catalog.Find(task.book()));
  SchemaPtr schema;
  KeyStatus status = KeyStatus::kNew;
  {
    const BookState::Locked state(*book);
    // This only saves the work. The commit looks again, for attempts that run at once.
    BF_ASSIGN_OR_RETURN(status, CheckTask(state, header));
    schema = state->schema;
  }
  task_.emplace(std::move(book), std::move(schema), std::move(header));
  return status;
}

absl::StatusOr<Claims*> LocalCommitter::Find(const std::string& histogram) {
  return task_->Find(histogram);
}

absl::Status LocalCommitter::AddLedger(const v1::FillRequest& request) {
  return task_->AddLedger(request);
}

Backpressure::Request LocalCommitter::RequestFor(const Room& room) const {
  const BookNumber book = task_->book().number();
  return {book, room.bytes, [&shards = coordinator_.shards, book, own = room.shards] {
            return shards.CheckSavable(book, own).ok();
          }};
}

void LocalCommitter::TakeRoom(Backpressure::Reservation reservation, uint64_t bytes) {
  reservation_ = std::move(reservation);
  commit_time_ = {};
  CommitLog& log = *coordinator_.log;
  if (log.durable() && bytes > kMaxInlineBytes) segment_ = log.objects().NewName();
}

bool LocalCommitter::TryReserve(const Room& room) {
  Backpressure::Reservation reservation = coordinator_.backpressure.TryReserve(RequestFor(room));
  if (reservation == nullptr) return false;
  TakeRoom(std::move(reservation), room.bytes);
  return true;
}

void LocalCommitter::AwaitRoom(const Room& room, std::function<void(absl::Status)> done) {
  Backpressure::Request request = RequestFor(room);
  request.check = task_->book().WhileHealthy(
      coordinator_.ForFilling(request.book, room.shards, check_, has_deadline_));
  const auto served = [this, bytes = room.bytes, done = std::move(done)](
                          absl::StatusOr<Backpressure::Reservation> reservation) {
    const absl::Status status = reservation.status();
    if (status.ok()) TakeRoom(*std::move(reservation), bytes);
    coordinator_.fill_executor.Post([done, status] { done(status); });
  };
  coordinator_.backpressure.Enqueue(std::move(request), served);
}

Committer::Outcome LocalCommitter::Commit(RoutedTask routed) {
  rows_ = routed.rows;
  message_bytes_ = routed.message_bytes;
  BF_RETURN_IF_ERROR(task_->Seal(routed));
  if (needs_segment() && routed.segment.empty()) {
    BF_RETURN_IF_ERROR(WriteSegment(coordinator_.log->objects().store(), *segment_, routed));
  }
  return CommitTask(*task_, routed, segment_);
}

void LocalCommitter::Abandon() {
  task_.reset();
  reservation_ = nullptr;
  segment_ = nullptr;
}

// Whatever the outcome, it may rest on an entry of the log that has not been synced.
void LocalCommitter::Finish(Outcome outcome, Done done) {
  Abandon();
  coordinator_.sequencer.WhenSynced(
      [this, outcome = std::move(outcome), done = std::move(done)](const absl::Status& synced) {
        FillActivity& activity = coordinator_.fills;
        if (!synced.ok() || !outcome.ok()) {
          activity.failures.Add();
        } else if (*outcome == KeyStatus::kNew) {
          activity.tasks.Add();
          activity.rows.Add(rows_);
          activity.bytes.Add(message_bytes_);
          activity.commits.Add(commit_time_.seconds());
        } else {
          activity.duplicates.Add();
        }
        done(synced.ok() ? outcome : synced);
      });
}

}  // namespace binfleet
