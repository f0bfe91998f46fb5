#include "server/coordinator/shards/checkpointer.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "core/status.h"
#include "spdlog/spdlog.h"

namespace binfleet {
namespace {

constexpr absl::Duration kRetryDelay = absl::Seconds(2);

}  // namespace

bool Checkpointer::Step() {
  if (link_.shards.workers().clock().Now() < retry_at_) return false;
  if (!job_ && ImportNext()) return true;
  if (!job_) job_ = link_.shards.NextSave(link_.worker->id(), previous_);
  if (!job_) {
    NoteOutcome(absl::OkStatus());
    return false;
  }
  const ShardTable::SaveJob job = *job_;
  std::optional<LogPosition> applied;
  if (link_.shards.StillWantsSave(job)) {
    applied = link_.queues().TryPause(job.shard, job.home);
    if (!applied) return false;
    const absl::Status saved = Save(job, *applied);
    // A shard that was dropped meanwhile, with its book for one, is no fault of the worker's.
    NoteOutcome(link_.shards.IsAt(job.shard, job.home) ? saved : absl::OkStatus());
  }
  link_.queues().Resume(job.shard, job.home);
  previous_ = job.shard;
  job_.reset();
  link_.shards.sequencer().Sync().IgnoreError();  // The coordinator stops if that fails.
  return applied && (*applied != job.saved || !link_.shards.IsAt(job.shard, job.home));
}

void Checkpointer::Wait() const { absl::SleepFor(job_ ? kPollInterval / 50 : kPollInterval / 4); }

absl::Status Checkpointer::Save(const ShardTable::SaveJob& job, LogPosition applied) {
  if (applied == job.saved) return link_.shards.FinishSave(job, std::nullopt);
  const ObjectPin name = link_.shards.sequencer().log().objects().NewName();
  worker_pb::SaveRequest request;
  *request.mutable_membership() = link_.worker->membership;
  request.set_home(job.home);
  request.set_name(*name);
  request.set_parent(job.parent);
  BF_ASSIGN_OR_RETURN(worker_pb::Checkpoint written,
                      link_.worker->client->Save(request, link_.check));
  if (LogPosition::Of(written.place()) != applied) {
    link_.ReportFailure(job.shard, job.home, "a shard is not at the position that it acknowledged");
    return absl::OkStatus();
  }
  BF_RETURN_IF_ERROR(CheckStored(written));
  return link_.shards.FinishSave(job, PinnedCheckpoint{std::move(written), name});
}

absl::Status Checkpointer::CheckStored(const worker_pb::Checkpoint& checkpoint) const {
  std::string ignored;
  return Annotate(link_.shards.sequencer().log().objects().store().GetRange(
                      PartName(checkpoint.name(), checkpoint.parts() - 1), {.count = 1}, ignored),
                  "its checkpoint is not in the coordinator's store");
}

bool Checkpointer::ImportNext() {
  if (!format1_id_) return false;
  const std::vector<BookNumber> books = link_.shards.ListImports()[*format1_id_];
  if (books.empty()) {
    // The files may go only once all that replaces them is durable.
    if (!link_.shards.sequencer().Sync().ok()) return false;
    link_.shards.workers().SetImported(link_.worker->id());
    format1_id_.reset();
    return false;
  }
  const auto book =
      std::ranges::find_if(books, [this](BookNumber one) { return !tried_imports_.contains(one); });
  if (book == books.end()) return false;
  const absl::Status status = Import({*book, *format1_id_});
  const bool old_copy = absl::IsNotFound(status);
  if (status.ok() || old_copy || absl::IsDataLoss(status) || absl::IsFailedPrecondition(status)) {
    tried_imports_.insert(*book);
  } else {
    NoteOutcome(status);
    return true;
  }
  if (absl::IsDataLoss(status)) {
    link_.on_damage(*book, absl::StrCat("on ", link_.worker->Describe(), ", ", status.message()));
  } else if (!status.ok()) {
    spdlog::error("cannot import from {}: {}{}", link_.worker->Describe(),
                  std::string(status.message()),
                  old_copy ? "; its data directory must be an old copy" : "");
  }
  return true;
}

absl::Status Checkpointer::Import(ShardKey shard) {
  const ObjectPin name = link_.shards.sequencer().log().objects().NewName();
  worker_pb::ImportRequest request;
  *request.mutable_membership() = link_.worker->membership;
  request.set_book(shard.book);
  request.set_name(*name);
  BF_ASSIGN_OR_RETURN(worker_pb::Checkpoint written,
                      link_.worker->client->Import(request, link_.check));
  if (const absl::Status stored = CheckStored(written); !stored.ok()) {
    return absl::UnavailableError(stored.message());
  }
  return link_.shards.FinishImport(shard, {std::move(written), name});
}

void Checkpointer::NoteOutcome(const absl::Status& status) {
  if (!link_.check().ok()) return;
  if (!status.ok()) retry_at_ = link_.shards.workers().clock().Now() + kRetryDelay;
  if (std::exchange(last_, status) == status) return;
  link_.shards.workers().SetCheckpointError(link_.worker->id(), std::string(status.message()));
  if (status.ok()) return;
  spdlog::error("{} cannot make a checkpoint: {}", link_.worker->Describe(),
                std::string(status.message()));
}

}  // namespace binfleet
