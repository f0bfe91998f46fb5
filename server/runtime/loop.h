#ifndef BINFLEET_SERVER_RUNTIME_LOOP_H_
#define BINFLEET_SERVER_RUNTIME_LOOP_H_

#include <functional>
#include <memory>

namespace binfleet {

// Work that is done again and again. A step never waits for work to turn up, so that a simulation
// can run the steps of many loops on one thread, in an order of its own.
struct LoopWork {
  // Returns whether the next step should follow at once.
  std::function<bool()> step;
  // Otherwise this waits for work, for up to kPollInterval. Null waits for all of that.
  std::function<void()> wait = nullptr;
};

// Runs a LoopWork until it is destroyed.
class Loop {
 public:
  virtual ~Loop() = default;
};

using LoopStarter = std::function<std::unique_ptr<Loop>(LoopWork)>;

// Gives the loop a thread, which its destructor joins.
std::unique_ptr<Loop> StartThread(LoopWork work);

}  // namespace binfleet

#endif  // BINFLEET_SERVER_RUNTIME_LOOP_H_
