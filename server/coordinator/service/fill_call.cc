#include "server/coordinator/service/fill_call.h"

#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "server/coordinator/books/commit.h"

namespace binfleet {
namespace {

// If neither memory nor the spill file has room, all but the oldest task wait this long for some.
constexpr absl::Duration kStagingTimeout = absl::Seconds(20);

absl::Status NoCommit() {
  return Invalid("the task ended without a commit, or with a malformed message; nothing counted");
}

// The steps, in order: Begin, then Stage and ReadNext for each message, then AwaitRoom, Commit and
// Finish. One runs at a time, and each arranges for the next.
class FillCall : public std::enable_shared_from_this<FillCall> {
 public:
  FillCall(Coordinator& coordinator, CallPtr call)
      : coordinator_(coordinator), call_(std::move(call)) {}

  void Begin(const v1::FillRequest& first) {
    const absl::StatusOr<KeyStatus> status = Open(first);
    status.ok() && *status == KeyStatus::kNew ? Stage(first) : Finish(status);
  }

 private:
  absl::StatusOr<KeyStatus> Open(const v1::FillRequest& first) {
    if (coordinator_.open_tasks.closed())
      return absl::UnavailableError("the coordinator is stopping");
    if (!first.has_task()) return Invalid("the first message of a fill needs its task");
    BF_ASSIGN_OR_RETURN(TaskHeader header, ParseTaskHeader(first.task()));
    BF_ASSIGN_OR_RETURN(BookPtr book, coordinator_.catalog.Find(first.task().book()));
    // This only saves the work. The commit looks again, for attempts that run at once.
    BF_ASSIGN_OR_RETURN(const KeyStatus status, CheckTask(*book, header));
    lease_.emplace(coordinator_.open_tasks);
    task_.emplace(std::move(book), std::move(header), *coordinator_.binner,
                  coordinator_.spill_file);
    return status;
  }

  void Stage(const v1::FillRequest& request) {
    if (request.commit()) return StageLast(request);
    if (const absl::Status status = Add(request); !status.ok()) return Finish(status);
    ReadNextIfRoom(MonotonicNow() + kStagingTimeout);
  }

  absl::Status Add(const v1::FillRequest& request) {
    if (!task_) return absl::OkStatus();
    absl::Status status = task_->Add(request);
    if (!status.ok() && task_->cannot_fit()) {
      // The commit is where clients expect this refusal, so the rest is read and dropped.
      refusal_ = std::move(status);
      Release(/*failed=*/true);
      return absl::OkStatus();
    }
    BF_RETURN_IF_ERROR(status);
    lease_->SetBytes(task_->memory_bytes());
    const uint64_t limit = coordinator_.open_tasks.byte_limit();
    if (task_->bytes() <= limit) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrCat("the task is larger than the coordinator's --staging-limit of ",
                     FormatBytes(limit), "; split it"));
  }

  // Spills the task if all open tasks together hold more than `bytes`.
  absl::Status SpillAbove(uint64_t bytes) {
    if (!task_ || coordinator_.open_tasks.bytes() <= bytes) return absl::OkStatus();
    absl::Status status = task_->Spill();
    lease_->SetBytes(task_->memory_bytes());
    return status;
  }

  // Not reading on is what slows the client down.
  void ReadNextIfRoom(MonotonicTime give_up) {
    const OpenTasks& tasks = coordinator_.open_tasks;
    // The last eighth of the limit is for what cannot be spilled, such as labels and tiles'
    // numbers.
    const absl::Status spilled = SpillAbove(tasks.byte_limit() - tasks.byte_limit() / 8);
    if (!task_ || tasks.bytes() <= tasks.byte_limit() || lease_->IsOldest() ||
        (spilled.ok() && task_->memory_bytes() < tasks.byte_limit() / 1024)) {
      return ReadNext();
    }
    if (const absl::Status status = call_->cancel_check()(); !status.ok()) return Finish(status);
    if (MonotonicNow() >= give_up) {
      return Finish(absl::UnavailableError(absl::StrCat(
          "open tasks fill the coordinator's --staging-limit of ", FormatBytes(tasks.byte_limit()),
          spilled.ok() ? "" : ", and ", spilled.message())));
    }
    coordinator_.fill_executor.PostAfter(
        kPollInterval / 5, [self = shared_from_this(), give_up] { self->ReadNextIfRoom(give_up); });
  }

  void ReadNext() {
    call_->Read([self = shared_from_this()](RequestParser parse) {
      self->coordinator_.fill_executor.Post([self, parse = std::move(parse)] {
        v1::FillRequest request;
        if (!parse || !parse(request)) return self->Finish(NoCommit());
        if (!request.has_task()) return self->Stage(request);
        self->Finish(Invalid("only the first message of a fill has its task"));
      });
    });
  }

  // The client must close its side, or it would take the answer to cover a further message too.
  // That is awaited while the last message is staged, and whichever of the two ends last goes on.
  void StageLast(const v1::FillRequest& request) {
    call_->Read([self = shared_from_this()](const RequestParser& more) {
      self->message_follows_ = more != nullptr;
      if (--self->last_steps_ > 0) return;
      self->coordinator_.fill_executor.Post([self] { self->AwaitRoom(); });
    });
    refusal_.Update(Add(request));
    if (refusal_.ok()) refusal_ = task_->Seal();
    if (--last_steps_ == 0) AwaitRoom();
  }

  void AwaitRoom() {
    if (!refusal_.ok()) return Finish(refusal_);
    if (message_follows_) return Finish(Invalid("a message follows the commit; nothing counted"));
    // A client that leaves ends the messages too.
    if (absl::IsCancelled(call_->cancel_check()())) return Finish(NoCommit());
    const BookState& book = task_->book();
    Backpressure::Request request = {book.number(), task_->change_bytes(), task_->workers()};
    if (const Backpressure::Reservation room = coordinator_.backpressure.TryReserve(request)) {
      return Commit(room);
    }
    // Tasks that wait must leave memory for the other books.
    SpillAbove(coordinator_.open_tasks.byte_limit() / 2).IgnoreError();
    request.check =
        book.WhileHealthy(coordinator_.ForFilling(call_->cancel_check(), call_->has_deadline()));
    const auto done = [self = shared_from_this()](absl::StatusOr<Backpressure::Reservation> room) {
      self->coordinator_.fill_executor.Post([self, room = std::move(room)] {
        room.ok() ? self->Commit(*room) : self->Finish(room.status());
      });
    };
    coordinator_.backpressure.Enqueue(std::move(request), done);
  }

  void Commit(const Backpressure::Reservation& /*room*/) {
    commit_time_.emplace();
    const absl::Status loaded = task_->LoadSpilled();
    Finish(loaded.ok() ? CommitTask(*task_) : loaded);
  }

  // Whatever the outcome, it may rest on an entry of the log that has not been synced.
  void Finish(absl::StatusOr<KeyStatus> outcome) {
    const uint64_t rows = task_ ? task_->rows() : 0;
    const uint64_t bytes = task_ ? task_->message_bytes() : 0;
    Release(/*failed=*/!outcome.ok());
    coordinator_.sequencer.WhenSynced([self = shared_from_this(), outcome = std::move(outcome),
                                       rows, bytes](const absl::Status& synced) {
      self->Answer(synced.ok() ? outcome : synced, rows, bytes);
    });
  }

  void Release(bool failed) {
    if (failed && task_) coordinator_.bytes_to_trim += task_->memory_bytes();
    task_.reset();
    lease_.reset();
  }

  void Answer(const absl::StatusOr<KeyStatus>& outcome, uint64_t rows, uint64_t bytes) {
    FillActivity& activity = coordinator_.fills;
    if (!outcome.ok()) {
      activity.failures.Add();
      return call_->Finish(outcome.status());
    }
    if (*outcome == KeyStatus::kNew) {
      activity.tasks.Add();
      activity.rows.Add(rows);
      activity.bytes.Add(bytes);
      activity.commits.Add(commit_time_->seconds());
    } else {
      activity.duplicates.Add();
    }
    v1::FillResponse answer;
    answer.set_duplicate(*outcome == KeyStatus::kDuplicate);
    call_->Reply(answer);
  }

  Coordinator& coordinator_;
  const CallPtr call_;
  std::optional<OpenTasks::Lease> lease_;
  std::optional<StagedTask> task_;  // Empty once the task has been refused.
  absl::Status refusal_;
  std::atomic<int> last_steps_ = 2;
  bool message_follows_ = false;
  std::optional<Stopwatch> commit_time_;
};

}  // namespace

void RunFill(Coordinator& coordinator, const CallPtr& call, const v1::FillRequest& first) {
  std::make_shared<FillCall>(coordinator, call)->Begin(first);
}

}  // namespace binfleet
