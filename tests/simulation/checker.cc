#include "tests/simulation/checker.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace binfleet {

uint64_t Checker::Weigh(uint64_t cell, int64_t count) {
  const uint64_t mixed = (cell + 1) * 0x9E3779B97F4A7C15;
  return ((mixed ^ mixed >> 29) | 1) * static_cast<uint64_t>(count);
}

uint32_t Checker::AddTask(bool has_key, uint64_t weight) {
  tasks_.push_back({has_key, weight});
  return tasks_.size() - 1;
}

absl::Status Checker::Check(const Reading& reading) {
  const auto wrong = [](const auto&... parts) {
    return absl::InternalError(absl::StrCat(parts...));
  };
  uint64_t weight = 0;
  std::vector<uint32_t> keyed;
  for (const auto& [task, count] : reading.marks) {
    if (task >= tasks_.size()) return wrong("task ", task, " counts, and was never sent");
    if (count != 1) return wrong("task ", task, " counts ", count, " times");
    weight += tasks_[task].weight;
    if (tasks_[task].has_key) keyed.push_back(task);
    must_count_.insert(task);
  }
  for (const uint32_t task : reading.must_count) {
    if (!reading.marks.contains(task)) return wrong("task ", task, " had counted, and is lost");
  }
  if (!std::ranges::is_permutation(keyed, reading.ledger))
    return wrong("the ledger and the cells differ");
  return weight == reading.weight ? absl::OkStatus()
                                  : wrong("the cells are not the sum of their tasks");
}

}  // namespace binfleet
