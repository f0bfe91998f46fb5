#include "server/coordinator/delivery/checkpointer.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/status.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// A checkpoint is worth more once the worker has caught up, but a long read may keep it from that.
constexpr absl::Duration kCatchUpGrace = absl::Seconds(5);
constexpr absl::Duration kRetryDelay = absl::Seconds(2);

}  // namespace

Checkpointer::Checkpointer(WorkerPtr worker, Sequencer& sequencer, WorkerTable& workers)
    : worker_(std::move(worker)),
      sequencer_(sequencer),
      workers_(workers),
      thread_([this] { Run(); }) {}

Checkpointer::~Checkpointer() {
  stop_.Notify();
  thread_.join();
}

void Checkpointer::Run() {
  CommitLog& log = sequencer_.log();
  absl::Status last;
  while (!stop_.WaitForNotificationWithTimeout(last.ok() ? kPollInterval : kRetryDelay)) {
    std::vector<BookNumber> books = log.DueCheckpoints(worker_->id());
    for (const WorkerTable::PendingRefund& refund : workers_.PendingRefunds()) {
      if (refund.worker != worker_->id() || std::ranges::count(books, refund.book) > 0) continue;
      if (sequencer_.queues().IsApplied(refund.worker, refund.book, refund.position.position)) {
        books.push_back(refund.book);
      }
    }
    absl::Status status;
    for (const BookNumber book : books) status.Update(Save(book));
    if (!books.empty()) log.SyncAndApply().IgnoreError();  // The log's thread reports errors.
    // The change sender reports a worker that is unreachable.
    if (absl::IsUnavailable(status) || absl::IsCancelled(status)) continue;
    workers_.SetCheckpointError(worker_->id(), std::string(status.message()));
    if (std::exchange(last, status) != status && !status.ok()) {
      spdlog::error("{} cannot make a checkpoint: {}", worker_->Describe(),
                    std::string(status.message()));
    }
  }
}

absl::Status Checkpointer::Save(BookNumber book) {
  const CancelCheck check = [this] {
    return stop_.HasBeenNotified() ? absl::CancelledError() : absl::OkStatus();
  };
  BF_RETURN_IF_ERROR(check());
  sequencer_.queues()
      .AwaitApplied(worker_->id(), book, sequencer_.log().synced(),
                    WaitAtMost(kCatchUpGrace, absl::DeadlineExceededError(""), check))
      .IgnoreError();
  stored_pb::Entry entry;
  stored_pb::Checkpoint& checkpoint = *entry.mutable_checkpoint();
  {
    const DeliveryQueues::CheckpointPause pause(sequencer_.queues(), worker_->id(), book);
    BF_RETURN_IF_ERROR(pause.Await(check));
    worker_pb::CheckpointRequest request;
    *request.mutable_membership() = worker_->membership;
    request.set_book(book);
    BF_ASSIGN_OR_RETURN(*checkpoint.mutable_place(), worker_->client->Checkpoint(request, check));
  }
  const LogPosition place = LogPosition::Of(checkpoint.place());
  if (saved_[book] < place) {
    checkpoint.set_worker(worker_->id());
    checkpoint.set_book(book);
    BF_RETURN_IF_ERROR(sequencer_.Append(entry).status());
    saved_[book] = place;
  }
  // After the entry, so that a restart never charges memory that a task has taken since.
  workers_.RefundUpTo(worker_->id(), book, place);
  return absl::OkStatus();
}

}  // namespace binfleet
