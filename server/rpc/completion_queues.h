#ifndef BINFLEET_SERVER_RPC_COMPLETION_QUEUES_H_
#define BINFLEET_SERVER_RPC_COMPLETION_QUEUES_H_

#include <atomic>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "grpcpp/completion_queue.h"
#include "grpcpp/server_builder.h"

namespace binfleet {

// The threads on which a daemon's asynchronous calls go on, incoming and outgoing. gRPC's callback
// API has half as many, which sleep for 100 ms after each idle second. Thread-safe.
class CompletionQueues {
 public:
  // Gets whether the operation succeeded. It must not block.
  using Completion = std::function<void(bool)>;

  explicit CompletionQueues(grpc::ServerBuilder& builder);
  ~CompletionQueues();  // No operation may be left.

  // Once the server has been built.
  void Start();
  // Once it has been shut down.
  void AwaitOperations() const;

  const std::vector<std::unique_ptr<grpc::ServerCompletionQueue>>& all() const { return queues_; }
  grpc::CompletionQueue& Next() { return *queues_[turn_++ % queues_.size()]; }

  // The tag of one operation on any of the queues.
  void* Tag(Completion completion);
  // For a tag that gRPC will never give back.
  void Discard(void* tag);

 private:
  std::vector<std::unique_ptr<grpc::ServerCompletionQueue>> queues_;
  std::atomic<size_t> turn_ = 0;
  std::atomic<int64_t> operations_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RPC_COMPLETION_QUEUES_H_
