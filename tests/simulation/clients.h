#ifndef BINFLEET_TESTS_SIMULATION_CLIENTS_H_
#define BINFLEET_TESTS_SIMULATION_CLIENTS_H_

#include <array>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "server/coordinator/books/cut.h"
#include "server/coordinator/ingest/staged_task.h"
#include "tests/simulation/checker.h"
#include "tests/simulation/network.h"

namespace binfleet {

// Jobs that fill, readers, and someone who resets books. They stand in for the coordinator's RPC
// handlers too, and call what those call.
class Clients {
 public:
  explicit Clients(Network& network) : network_(network), world_(network.world) {}

  // Each is a step of a loop.
  void BeginTask();
  void CommitTask();
  void BeginRead();
  void ContinueRead();
  void ResetBook();

  // Their calls to this process end, or to all.
  void Disconnect(const CoordinatorProcess* process = nullptr);

  // No new task begins, and no book is reset.
  void StopStarting();
  // Every task has been acknowledged, and every book read since.
  bool are_done() const;
  // Returns whether that is done.
  bool DeleteBooks();

  uint64_t acknowledged() const { return acknowledged_; }
  uint64_t reads() const { return reads_checked_; }
  const std::string& last_trouble() const { return last_trouble_; }

 private:
  static constexpr size_t kBooks = 3;

  struct Book {
    uint64_t generation = 0;  // The latest that the fleet has shown.
    std::map<uint64_t, Checker> checkers;
    bool read_at_end = false;
  };
  struct Job {
    size_t book;
    uint64_t generation;
    uint32_t task;
    v1::FillRequest request;
    bool done = false;
  };
  struct Attempt {
    std::shared_ptr<Job> job;
    CoordinatorProcess* lead;
    CoordinatorProcess* router;  // The same, or a follower.
    std::unique_ptr<Committer> committer;
    std::unique_ptr<StagedTask> staged;
  };
  struct Read {
    size_t book;
    bool at_end;
    CoordinatorProcess* lead;
    BookPtr state;
    Cut cut;
    std::unique_ptr<ShardTable::Demand> demand;
    std::deque<std::pair<std::string, const Cut::Holder*>> parts;  // That are still to be fetched.
    std::map<uint64_t, int64_t> labels;  // By the numbers of their blocks.
    Checker::Reading reading;
  };

  // Null if it cannot be had now.
  BookPtr Open(CoordinatorProcess& lead, size_t book);
  std::shared_ptr<Job> NewJob(size_t book, const BookState& state);
  // The attempt is kept until then, unless it is disconnected.
  Committer::Done WhenAnswered(const std::shared_ptr<Attempt>& attempt, bool opens);
  void Stage(const std::shared_ptr<Attempt>& attempt);
  void Finish(const std::shared_ptr<Attempt>& attempt, const Committer::Outcome& outcome);
  absl::Status FetchPart(Read& read);
  // Fails the run unless the error is one that a client may get.
  void NoteError(CoordinatorProcess& lead, const absl::Status& status);

  Network& network_;
  World& world_;
  std::array<Book, kBooks> books_;
  std::vector<std::shared_ptr<Job>> jobs_;  // Those that are not done, and a few that are.
  std::vector<std::shared_ptr<Attempt>> attempts_;
  std::set<std::shared_ptr<Attempt>> answering_;
  std::vector<std::unique_ptr<Read>> reads_;
  bool finishing_ = false;
  uint64_t acknowledged_ = 0;
  uint64_t reads_checked_ = 0;
  std::string last_trouble_;
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_SIMULATION_CLIENTS_H_
