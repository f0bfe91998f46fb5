#include "server/rpc/completion_queues.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"

namespace binfleet {
namespace {

// So that one handler that waits for a lock does not hold up its queue's other calls.
constexpr size_t kThreadsPerQueue = 2;
constexpr size_t kMaxQueues = 8;

}  // namespace

CompletionQueues::CompletionQueues(grpc::ServerBuilder& builder) {
  const size_t count =
      std::clamp<size_t>(std::thread::hardware_concurrency() / kThreadsPerQueue, 1, kMaxQueues);
  while (queues_.size() < count) queues_.push_back(builder.AddCompletionQueue());
}

void CompletionQueues::AwaitOperations() const {
  while (operations_ > 0) absl::SleepFor(absl::Milliseconds(1));
}

CompletionQueues::~CompletionQueues() {
  for (const auto& queue : queues_) queue->Shutdown();
  if (threads_.empty()) Start();  // A queue must be drained.
}

void CompletionQueues::Start() {
  for (size_t i = 0; i < kThreadsPerQueue * queues_.size(); ++i) {
    threads_.emplace_back([this, &queue = *queues_[i % queues_.size()]] {
      void* tag = nullptr;
      for (bool ok = false; queue.Next(&tag, &ok); Discard(tag))
        (*static_cast<Completion*>(tag))(ok);
    });
  }
}

void* CompletionQueues::Tag(Completion completion) {
  ++operations_;
  return new Completion(std::move(completion));
}

void CompletionQueues::Discard(void* tag) {
  delete static_cast<Completion*>(tag);
  --operations_;
}

}  // namespace binfleet
