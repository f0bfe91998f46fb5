#include "server/coordinator/delivery/checkpointer.h"

#include <utility>
#include <vector>

#include "core/status.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

// A checkpoint is worth more once the worker has caught up, but a long read may keep it from that.
constexpr absl::Duration kCatchUpGrace = absl::Seconds(5);
constexpr absl::Duration kRestAfterFailure = absl::Seconds(2);

}  // namespace

Checkpointer::Checkpointer(WorkerPtr member, Journal& journal, WorkerTable& workers)
    : member_(std::move(member)),
      journal_(journal),
      workers_(workers),
      thread_([this] { Run(); }) {}

Checkpointer::~Checkpointer() {
  stop_.Notify();
  thread_.join();
}

void Checkpointer::Run() {
  DurableLog& archive = *journal_.archive();
  absl::Status last;
  while (!stop_.WaitForNotificationWithTimeout(last.ok() ? kPollInterval : kRestAfterFailure)) {
    const std::vector<BookNumber> books = archive.DueCheckpoints(member_->id());
    absl::Status status;
    for (const BookNumber book : books) status.Update(Save(book));
    if (!books.empty()) archive.SyncAndApply().IgnoreError();  // Its own thread reports that.
    // That the worker is out of reach is no news.
    if (absl::IsUnavailable(status) || absl::IsCancelled(status)) continue;
    workers_.SetCheckpointError(member_->id(), std::string(status.message()));
    if (std::exchange(last, status) != status && !status.ok()) {
      spdlog::error("{} cannot make a checkpoint: {}", member_->Describe(),
                    std::string(status.message()));
    }
  }
}

absl::Status Checkpointer::Save(BookNumber book) {
  const CancelCheck wait = [this] {
    return stop_.HasBeenNotified() ? absl::CancelledError() : absl::OkStatus();
  };
  BF_RETURN_IF_ERROR(wait());
  journal_
      .AwaitApplied(member_->id(), book, journal_.archive()->journal().synced(),
                    WaitAtMost(kCatchUpGrace, absl::DeadlineExceededError(""), wait))
      .IgnoreError();
  stored_pb::Entry entry;
  stored_pb::Checkpoint& checkpoint = *entry.mutable_checkpoint();
  {
    const CheckpointPause pause(journal_, member_->id(), book);
    BF_RETURN_IF_ERROR(pause.Await(wait));
    worker_pb::CheckpointRequest request;
    *request.mutable_membership() = member_->membership;
    request.set_book(book);
    BF_RETURN_IF_ERROR(
        member_->channel.Unary("Checkpoint", request, *checkpoint.mutable_place(), wait));
  }
  const LogPosition place = LogPosition::Of(checkpoint.place());
  if (place <= saved_[book]) return absl::OkStatus();
  checkpoint.set_worker(member_->id());
  checkpoint.set_book(book);
  BF_RETURN_IF_ERROR(journal_.Append(entry).status());
  saved_[book] = place;
  return absl::OkStatus();
}

}  // namespace binfleet
