#ifndef BINFLEET_SERVER_RPC_ANSWER_QUEUE_H_
#define BINFLEET_SERVER_RPC_ANSWER_QUEUE_H_

#include <functional>
#include <memory>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "server/rpc/server_call.h"
#include "server/runtime/executor.h"
#include "server/storage/spill_file.h"

namespace binfleet {

// Carries a stream of answers to a client at the client's pace, while the producer goes on at its
// own. One answer waits in memory, and the others on disk. It finishes the call. Thread-safe.
class AnswerQueue : public std::enable_shared_from_this<AnswerQueue> {
 public:
  AnswerQueue(CallPtr call, SpillFile& spill_file, Executor& executor)
      : call_(std::move(call)), executor_(executor), spilled_(spill_file) {}

  // With `may_wait`, it spares the disk by waiting briefly, so that a fast client catches up.
  // While the disk has no room it waits for as long as `check` lets it.
  absl::Status Push(const google::protobuf::MessageLite& answer, bool may_wait,
                    const CancelCheck& check) ABSL_LOCKS_EXCLUDED(mutex_);

  // An error is sent without the answers that still wait.
  void Close(absl::Status status) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  bool CanTakeInMemory() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return (next_ == nullptr && spilled_.empty()) || !status_.ok();
  }
  // Starts the next write, or finishes the call, unless a write is outstanding.
  void Advance() ABSL_LOCKS_EXCLUDED(mutex_);
  void OnWritten(const absl::Status& status) ABSL_LOCKS_EXCLUDED(mutex_);

  const CallPtr call_;
  Executor& executor_;

  absl::Mutex mutex_;
  Packet next_ ABSL_GUARDED_BY(mutex_);  // It comes before those that are spilled.
  SpillQueue spilled_ ABSL_GUARDED_BY(mutex_);
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  bool busy_ ABSL_GUARDED_BY(mutex_) = false;  // A write is outstanding, or the call has ended.
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

// For answers that can be made at any time, so that none needs to wait. `next` runs on the executor
// whenever the client has taken the one before, and returns null at the end.
void StreamAnswers(const CallPtr& call, Executor& executor, std::function<Packet()> next);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_ANSWER_QUEUE_H_
