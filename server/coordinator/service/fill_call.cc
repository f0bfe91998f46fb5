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

// The steps, in order: Begin, then Stage for each message, then AwaitRoom, Commit and Finish. Each
// arranges for the next. Only ReadNext runs beside another step: while Stage routes one message, it
// receives and parses the next, and whichever of the two ends last calls Continue.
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
    const OpenTasks& tasks = coordinator_.open_tasks;
    committing_ = request.commit();
    const bool read_ahead = committing_ || tasks.bytes() <= tasks.byte_limit() / 2;
    running_steps_ = read_ahead ? 2 : 1;
    if (read_ahead) ReadNext();
    const absl::Status status = Add(request);
    if (committing_) {
      refusal_.Update(status);
      if (refusal_.ok()) refusal_ = task_->Seal();
    } else if (!status.ok()) {
      return Finish(status);
    }
    if (!read_ahead) {
      const MonotonicTime give_up = MonotonicNow() + kStagingTimeout;
      return Post([this, give_up] { ReadNextIfRoom(give_up); });
    }
    if (--running_steps_ > 0) return;
    // Going on from here would keep this message in memory beside the next.
    committing_ ? Continue() : Post([this] { Continue(); });
  }

  template <typename Step>
  void Post(Step step) {
    coordinator_.fill_executor.Post(
        [self = shared_from_this(), step = std::move(step)] { step(); });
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
    // Tasks that have spilled nearly all may pass the limit, so that a few idle ones stop nobody.
    const bool tiny = task_ && spilled.ok() && task_->memory_bytes() < tasks.byte_limit() / 1024;
    const uint64_t limit = tasks.byte_limit() + (tiny ? tasks.byte_limit() / 2 : 0);
    if (!task_ || tasks.bytes() <= limit || lease_->IsOldest()) return ReadNext();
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
    call_->Read([this, self = shared_from_this()](const ReceivedMessage& message) {
      message_follows_ = static_cast<bool>(message);
      if (message && !committing_) {
        return Post([this, message] {
          if (!message.Parse(next_.emplace())) next_.reset();
          if (--running_steps_ == 0) Continue();
        });
      }
      if (--running_steps_ > 0) return;
      const bool small = task_ && task_->message_bytes() < Coordinator::kInlineFillBytes;
      small ? Continue() : Post([this] { Continue(); });
    });
  }

  void Continue() {
    if (committing_) return AwaitRoom();
    const std::optional<v1::FillRequest> request = std::exchange(next_, std::nullopt);
    if (!request) return Finish(NoCommit());
    if (!request->has_task()) return Stage(*request);
    Finish(Invalid("only the first message of a fill has its task"));
  }

  // The client must have closed its side, or it would take the answer to cover a further message.
  void AwaitRoom() {
    if (!refusal_.ok()) return Finish(refusal_);
    if (message_follows_) return Finish(Invalid("a message follows the commit; nothing counted"));
    // A client that leaves ends the messages too.
    if (absl::IsCancelled(call_->cancel_check()())) return Finish(NoCommit());
    const BookNumber book = task_->book().number();
    Backpressure::Request request = {book, task_->change_bytes(),
                                     [&shards = coordinator_.shards, book, own = task_->shards()] {
                                       return shards.CheckSavable(book, own).ok();
                                     }};
    if (const Backpressure::Reservation room = coordinator_.backpressure.TryReserve(request)) {
      return Commit(room);
    }
    Post([this, request = std::move(request)] { Enqueue(request); });
  }

  void Enqueue(Backpressure::Request request) {
    // Tasks that wait must leave memory for the other books.
    SpillAbove(coordinator_.open_tasks.byte_limit() / 2).IgnoreError();
    request.check = task_->book().WhileHealthy(coordinator_.ForFilling(
        request.book, task_->shards(), call_->cancel_check(), call_->has_deadline()));
    const auto done = [this,
                       self = shared_from_this()](absl::StatusOr<Backpressure::Reservation> room) {
      Post([this, room = std::move(room)] { room.ok() ? Commit(*room) : Finish(room.status()); });
    };
    coordinator_.backpressure.Enqueue(std::move(request), done);
  }

  void Commit(const Backpressure::Reservation& room) {
    commit_time_.emplace();
    if (!NeedsSegment(*task_)) return CommitNow();
    coordinator_.store_executor.Post([self = shared_from_this(), room] { self->CommitNow(); });
  }

  void CommitNow() {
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
    const uint64_t bytes = failed && task_ ? task_->memory_bytes() : 0;
    task_.reset();
    coordinator_.bytes_to_trim += bytes;  // Only now, or the trim could come before the release.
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
  bool committing_ = false;  // The message that is being staged has `commit`.
  std::atomic<int> running_steps_ = 0;
  bool message_follows_ = false;
  std::optional<v1::FillRequest> next_;  // Empty if it is absent or malformed.
  std::optional<Stopwatch> commit_time_;
};

}  // namespace

void RunFill(Coordinator& coordinator, const CallPtr& call, const v1::FillRequest& first) {
  std::make_shared<FillCall>(coordinator, call)->Begin(first);
}

}  // namespace binfleet
