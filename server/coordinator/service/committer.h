#ifndef BINFLEET_SERVER_COORDINATOR_SERVICE_COMMITTER_H_
#define BINFLEET_SERVER_COORDINATOR_SERVICE_COMMITTER_H_

#include <cstdint>
#include <functional>
#include <set>
#include <string>

#include "server/coordinator/books/book_ledger.h"
#include "server/coordinator/ingest/routed_task.h"
#include "server/coordinator/placement/claims.h"

namespace binfleet {

// One task's dealings with the lead, in this process or in another. The calls come in the order
// below. A `done` may run at once, and any but that of Finish may do long work. Not thread-safe.
class Committer {
 public:
  using Outcome = absl::StatusOr<KeyStatus>;
  using Done = std::function<void(Outcome)>;

  // What the commit adds to the backlog, and for which shards.
  struct Room {
    uint64_t bytes = 0;
    std::set<ShardId> shards;
  };

  virtual ~Committer() = default;

  // kNew means that the task is to be staged.
  virtual void Open(const v1::Task& task, Done done) = 0;

  // These two may wait for the lead. The claims last until Abandon or Finish.
  virtual absl::StatusOr<Claims*> Find(const std::string& histogram) = 0;
  virtual absl::Status AddLedger(const v1::FillRequest& request) = 0;

  // If the first returns false, the second must follow.
  virtual bool TryReserve(const Room& room) = 0;
  virtual void AwaitRoom(const Room& room, std::function<void(absl::Status)> done) = 0;

  // If so, Commit waits for the store.
  virtual bool needs_segment() const = 0;
  virtual void Commit(RoutedTask routed, Done done) = 0;

  // Releases all that the task holds. Only Finish may follow.
  virtual void Abandon() = 0;
  // Ends the task at any point. `done` gets the outcome that the client may be told, once all that
  // it rests on is durable. It must not block.
  virtual void Finish(Outcome outcome, Done done) = 0;
};

}  // namespace binfleet

#endif  // BINFLEET_SERVER_COORDINATOR_SERVICE_COMMITTER_H_
