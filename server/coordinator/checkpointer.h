#ifndef BINFLEET_SERVER_COORDINATOR_CHECKPOINTER_H_
#define BINFLEET_SERVER_COORDINATOR_CHECKPOINTER_H_

#include <map>
#include <string>
#include <thread>

#include "absl/synchronization/notification.h"
#include "server/coordinator/journal.h"
#include "server/coordinator/roster.h"

namespace binfleet {

// The thread that has one worker save the books that the archive says are due, and records how far
// each checkpoint reaches. The journal must have an archive.
class Checkpointer {
 public:
  Checkpointer(MemberPtr member, Journal& journal, Roster& roster);
  ~Checkpointer();

 private:
  void Run();
  absl::Status Save(BookNumber book);

  const MemberPtr member_;
  Journal& journal_;
  Roster& roster_;
  std::map<BookNumber, Place> saved_;
  absl::Notification stop_;
  std::thread thread_;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_CHECKPOINTER_H_
