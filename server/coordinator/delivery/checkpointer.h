#ifndef BINFLEET_SERVER_COORDINATOR_DELIVERY_CHECKPOINTER_H_
#define BINFLEET_SERVER_COORDINATOR_DELIVERY_CHECKPOINTER_H_

#include <map>
#include <string>
#include <thread>

#include "absl/synchronization/notification.h"
#include "server/coordinator/cluster/worker_table.h"
#include "server/coordinator/delivery/sequencer.h"

namespace binfleet {

// The thread that has one worker save the books that the log says are due or that have memory to
// refund, and records how far each checkpoint reaches.
class Checkpointer {
 public:
  Checkpointer(WorkerPtr worker, Sequencer& sequencer, WorkerTable& workers);
  ~Checkpointer();

 private:
  void Run();
  absl::Status Save(BookNumber book);

  const WorkerPtr worker_;
  Sequencer& sequencer_;
  WorkerTable& workers_;
  std::map<BookNumber, LogPosition> saved_;
  absl::Notification stop_;
  std::thread thread_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_DELIVERY_CHECKPOINTER_H_
