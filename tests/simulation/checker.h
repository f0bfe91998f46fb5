#ifndef BINFLEET_TESTS_SIMULATION_CHECKER_H_
#define BINFLEET_TESTS_SIMULATION_CHECKER_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace binfleet {

// What one generation of a book must hold, from what its clients sent and were told. It knows
// nothing of the log, the shards or the store.
//
// Task n adds 1 to cell n of a histogram of marks, so a read shows which tasks it has.
class Checker {
 public:
  using Cells = std::map<uint64_t, int64_t>;

  // A checksum that adds up as the cells do.
  static uint64_t Weigh(uint64_t cell, int64_t count);

  // Returns the task's number. `weight` is the sum of Weigh over its other cells.
  uint32_t AddTask(bool has_key, uint64_t weight);
  uint32_t task_count() const { return tasks_.size(); }
  void NoteAcknowledged(uint32_t task) { must_count_.insert(task); }
  // What a read that begins now must have.
  const std::set<uint32_t>& must_count() const { return must_count_; }

  struct Reading {
    std::set<uint32_t> must_count;
    std::vector<uint32_t> ledger;
    Cells marks;
    uint64_t weight = 0;
  };
  // Whatever a read has shown must count from then on.
  absl::Status Check(const Reading& reading);

 private:
  struct Task {
    bool has_key;
    uint64_t weight;
  };

  std::vector<Task> tasks_;
  std::set<uint32_t> must_count_;
};

}  // namespace binfleet

#endif  // BINFLEET_TESTS_SIMULATION_CHECKER_H_
