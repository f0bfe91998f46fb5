#include "server/rpc/answer_queue.h"

#include <string>

#include "core/status.h"

namespace binfleet {
namespace {

// A client that takes longer over an answer of 1 MiB is slower than any disk.
constexpr absl::Duration kFastClientWait = absl::Milliseconds(20);

}  // namespace

absl::Status AnswerQueue::Push(const google::protobuf::MessageLite& answer, bool may_wait,
                               const CancelCheck& check) {
  Packet packet = Pack(answer);
  {
    const absl::MutexLock lock(&mutex_);
    const absl::Condition can_take(this, &AnswerQueue::CanTakeInMemory);
    if (may_wait) mutex_.AwaitWithTimeout(can_take, kFastClientWait);
    while (!CanTakeInMemory() && !spilled_.Push(*packet).ok()) {
      BF_RETURN_IF_ERROR(check());
      mutex_.AwaitWithTimeout(can_take, kPollInterval);
    }
    BF_RETURN_IF_ERROR(status_);
    if (CanTakeInMemory()) next_ = std::move(packet);
  }
  Advance();
  return absl::OkStatus();
}

void AnswerQueue::Close(absl::Status status) {
  {
    const absl::MutexLock lock(&mutex_);
    status_.Update(std::move(status));
    closed_ = true;
  }
  Advance();
}

void AnswerQueue::Advance() {
  absl::ReleasableMutexLock lock(&mutex_);
  if (busy_) return;
  if (status_.ok() && next_ == nullptr && !spilled_.empty()) {
    absl::StatusOr<std::string> bytes = spilled_.Pop();
    status_ = bytes.status();
    if (bytes.ok()) next_ = std::make_shared<const std::string>(*std::move(bytes));
  }
  const Packet answer = status_.ok() ? std::exchange(next_, nullptr) : nullptr;
  if (answer == nullptr && !closed_) return;
  busy_ = true;
  const absl::Status status = status_;
  lock.Release();
  if (answer == nullptr) return call_->Finish(status);
  call_->Write(answer, [self = shared_from_this()](const absl::Status& written) {
    self->executor_.Post([self, written] { self->OnWritten(written); });
  });
}

void AnswerQueue::OnWritten(const absl::Status& status) {
  {
    const absl::MutexLock lock(&mutex_);
    status_.Update(status);
    busy_ = false;
  }
  Advance();
}

void StreamAnswers(const CallPtr& call, Executor& executor, std::function<Packet()> next) {
  const Packet answer = next();
  if (answer == nullptr) return call->Finish(absl::OkStatus());
  call->Write(answer, [call, &executor, next = std::move(next)](const absl::Status& written) {
    if (!written.ok()) return call->Finish(written);
    executor.Post([call, &executor, next] { StreamAnswers(call, executor, next); });
  });
}

}  // namespace binfleet
