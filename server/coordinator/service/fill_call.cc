#include "server/coordinator/service/fill_call.h"

#include <malloc.h>

#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include "core/bytes.h"
#include "core/status.h"
#include "google/protobuf/arena.h"
#include "server/coordinator/ingest/staged_task.h"

namespace binfleet {
namespace {

// If neither memory nor the spill file has room, all but the oldest task wait this long for some.
constexpr absl::Duration kStagingTimeout = absl::Seconds(20);

constexpr uint64_t kTrimBytes = uint64_t{16} << 20;

// What failed tasks have freed since the allocator, which is the process's, was last trimmed.
std::atomic<uint64_t> bytes_to_trim = 0;

absl::Status NoCommit() {
  return Invalid("the task ended without a commit, or with a malformed message; nothing counted");
}

using RequestPtr = std::shared_ptr<const v1::FillRequest>;

// Null if the message is absent or malformed. The arena spares each label several allocations.
RequestPtr ParseRequest(const ReceivedMessage& message) {
  google::protobuf::ArenaOptions options;
  options.start_block_size = 2 << 10;
  options.max_block_size = 32 << 10;
  const auto arena = std::make_shared<google::protobuf::Arena>(options);
  auto* request = v1::FillRequest::default_instance().New(arena.get());
  return message.Parse(*request) ? RequestPtr(arena, request) : nullptr;
}

// The steps, in order: Begin, then Stage for each message, then AwaitRoom, Commit and Finish. Each
// arranges for the next. Only ReadNext runs beside another step: while Stage routes one message, it
// receives and parses the next, and whichever of the two ends last calls Continue.
class FillCall : public std::enable_shared_from_this<FillCall> {
 public:
  FillCall(const FillResources& resources, std::unique_ptr<Committer> committer, CallPtr call)
      : resources_(resources), call_(std::move(call)), committer_(std::move(committer)) {}

  void Begin(const ReceivedMessage& first) {
    if (const absl::Status status = ParseFirst(first); !status.ok()) return Finish(status);
    committer_->Open(
        next_->task(), [this, self = shared_from_this()](const Committer::Outcome& status) {
          if (!status.ok() || *status != KeyStatus::kNew) return Finish(status);
          const RequestPtr request = std::exchange(next_, nullptr);
          lease_.emplace(resources_.open_tasks);
          task_.emplace(request->task(), std::bind_front(&Committer::Find, committer_.get()),
                        resources_.binner, resources_.spill_file);
          Stage(*request);
        });
  }

 private:
  absl::Status ParseFirst(const ReceivedMessage& first) {
    next_ = ParseRequest(first);
    if (next_ == nullptr) return NoRequest();
    const v1::Task& task = next_->task();
    const Right right = task.restore() == v1::Task::RESTORE_NONE ? Right::kFill : Right::kAdmin;
    BF_RETURN_IF_ERROR(call_->caller().Require(right, task.book().name()));
    return next_->has_task() ? absl::OkStatus()
                             : Invalid("the first message of a fill needs its task");
  }

  void Stage(const v1::FillRequest& request) {
    const OpenTasks& tasks = resources_.open_tasks;
    committing_ = request.commit();
    const bool read_ahead = committing_ || tasks.bytes() <= tasks.byte_limit() / 2;
    running_steps_ = read_ahead ? 2 : 1;
    if (read_ahead) ReadNext();
    const absl::Status status = Add(request);
    if (committing_) {
      refusal_ = status.ok() ? task_->Seal() : status;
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
    resources_.fill_executor.Post([self = shared_from_this(), step = std::move(step)] { step(); });
  }

  absl::Status Add(const v1::FillRequest& request) {
    absl::Status status = task_->Add(request);
    if (status.ok() && (request.has_ledger() || request.numbers_size() + request.keys_size() > 0)) {
      status = committer_->AddLedger(request);
    }
    BF_RETURN_IF_ERROR(status);
    lease_->SetBytes(task_->memory_bytes());
    const uint64_t limit = resources_.open_tasks.byte_limit();
    if (task_->bytes() <= limit) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrCat("the task is larger than the coordinator's --staging-limit of ",
                     FormatBytes(limit), "; split it"));
  }

  // Spills the task if all open tasks together hold more than `bytes`.
  absl::Status SpillAbove(uint64_t bytes) {
    if (resources_.open_tasks.bytes() <= bytes) return absl::OkStatus();
    absl::Status status = task_->Spill();
    lease_->SetBytes(task_->memory_bytes());
    return status;
  }

  // Not reading on is what slows the client down.
  void ReadNextIfRoom(MonotonicTime give_up) {
    const OpenTasks& tasks = resources_.open_tasks;
    // The last eighth of the limit is for what cannot be spilled, such as labels and ranges'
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
    resources_.fill_executor.PostAfter(
        kPollInterval / 5, [self = shared_from_this(), give_up] { self->ReadNextIfRoom(give_up); });
  }

  void ReadNext() {
    call_->Read([this, self = shared_from_this()](const ReceivedMessage& message) {
      message_follows_ = static_cast<bool>(message);
      if (message && !committing_) {
        return Post([this, message] {
          next_ = ParseRequest(message);
          if (--running_steps_ == 0) Continue();
        });
      }
      if (--running_steps_ > 0) return;
      const bool small = task_ && task_->message_bytes() < kInlineFillBytes;
      small ? Continue() : Post([this] { Continue(); });
    });
  }

  void Continue() {
    if (committing_) return AwaitRoom();
    const RequestPtr request = std::exchange(next_, nullptr);
    if (request == nullptr) return Finish(NoCommit());
    if (!request->has_task()) return Stage(*request);
    Finish(Invalid("only the first message of a fill has its task"));
  }

  // The client must have closed its side, or it would take the answer to cover a further message.
  void AwaitRoom() {
    if (!refusal_.ok()) return Finish(refusal_);
    if (message_follows_) return Finish(Invalid("a message follows the commit; nothing counted"));
    // A client that leaves ends the messages too.
    if (absl::IsCancelled(call_->cancel_check()())) return Finish(NoCommit());
    Committer::Room room = {task_->change_bytes(), task_->shards()};
    if (committer_->TryReserve(room)) return Commit();
    Post([this, room = std::move(room)] {
      // Tasks that wait must leave memory for the other books.
      SpillAbove(resources_.open_tasks.byte_limit() / 2).IgnoreError();
      committer_->AwaitRoom(room, [this, self = shared_from_this()](const absl::Status& status) {
        status.ok() ? Commit() : Finish(status);
      });
    });
  }

  void Commit() {
    if (!committer_->needs_segment()) return CommitNow();
    resources_.store_executor.Post([self = shared_from_this()] { self->CommitNow(); });
  }

  void CommitNow() {
    absl::StatusOr<RoutedTask> routed = task_->TakeRouted();
    if (!routed.ok()) return Finish(routed.status());
    committer_->Commit(*std::move(routed), std::bind_front(&FillCall::Finish, shared_from_this()));
  }

  void Finish(Committer::Outcome outcome) {
    const uint64_t bytes = task_ ? task_->message_bytes() : 0;
    Release(/*failed=*/!outcome.ok());
    committer_->Finish(std::move(outcome),
                       std::bind_front(&FillCall::Answer, shared_from_this(), bytes));
  }

  void Release(bool failed) {
    const uint64_t bytes = failed && task_ ? task_->memory_bytes() : 0;
    task_.reset();
    if (failed) committer_->Abandon();  // It has the task's claims on labels and ranges.
    bytes_to_trim += bytes;             // Only now, or the trim could come before the release.
    lease_.reset();
  }

  void Answer(uint64_t bytes, const Committer::Outcome& outcome) {
    if (!outcome.ok()) return call_->Finish(outcome.status());
    if (*outcome == KeyStatus::kNew) resources_.routed_bytes.Add(bytes);
    v1::FillResponse answer;
    answer.set_duplicate(*outcome == KeyStatus::kDuplicate);
    call_->Reply(answer);
  }

  const FillResources resources_;
  const CallPtr call_;
  const std::unique_ptr<Committer> committer_;
  std::optional<OpenTasks::Lease> lease_;
  std::optional<StagedTask> task_;
  absl::Status refusal_;
  bool committing_ = false;  // The message that is being staged has `commit`.
  std::atomic<int> running_steps_ = 0;
  bool message_follows_ = false;
  RequestPtr next_;
};

}  // namespace

void RunFill(const FillResources& resources, std::unique_ptr<Committer> committer,
             const CallPtr& call, const ReceivedMessage& first) {
  std::make_shared<FillCall>(resources, std::move(committer), call)->Begin(first);
}

void TrimAfterFailedTasks() {
  if (bytes_to_trim < kTrimBytes) return;
  bytes_to_trim = 0;
  malloc_trim(0);
}

}  // namespace binfleet
