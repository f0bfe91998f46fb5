#include "server/runtime/loop.h"

#include <thread>
#include <utility>

#include "absl/synchronization/notification.h"
#include "core/cancel_check.h"

namespace binfleet {
namespace {

class ThreadLoop final : public Loop {
 public:
  explicit ThreadLoop(LoopWork work) : work_(std::move(work)), thread_([this] { Run(); }) {}
  ~ThreadLoop() override { stop_.Notify(); }

 private:
  void Run() const {
    while (!stop_.HasBeenNotified()) {
      if (work_.step()) continue;
      if (work_.wait) {
        work_.wait();
      } else {
        stop_.WaitForNotificationWithTimeout(kPollInterval);
      }
    }
  }

  const LoopWork work_;
  absl::Notification stop_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Loop> StartThread(LoopWork work) {
  return std::make_unique<ThreadLoop>(std::move(work));
}

}  // namespace binfleet
