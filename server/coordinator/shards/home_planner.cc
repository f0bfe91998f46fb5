#include "server/coordinator/shards/home_planner.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace binfleet {

HomePlanner::HomePlanner(const std::map<WorkerId, uint64_t>& budgets, std::span<Shard> shards)
    : shards_(shards) {
  for (const auto& [worker, budget] : budgets) workers_[worker].room = budget;
  for (const Shard& shard : shards) {
    if (workers_.contains(shard.home)) workers_[shard.home].unplanned += shard.bytes;
  }
}

void HomePlanner::Begin(Shard& shard) {
  shard.planned = true;
  if (workers_.contains(shard.home)) workers_[shard.home].unplanned -= shard.bytes;
}

bool HomePlanner::TryOn(WorkerId worker, Shard& shard) {
  const auto found = workers_.find(worker);
  if (found == workers_.end() || found->second.room < shard.bytes) return false;
  found->second.room -= shard.bytes;
  shard.target = worker;
  return true;
}

bool HomePlanner::TryElsewhere(Shard& shard) {
  WorkerId best = 0;
  int64_t most_free = INT64_MIN;
  for (const auto& [id, worker] : workers_) {
    if (worker.room < shard.bytes) continue;
    const auto free = static_cast<int64_t>(worker.room - worker.unplanned);
    if (id == shard.preferred && free >= static_cast<int64_t>(shard.bytes)) return TryOn(id, shard);
    if (free <= most_free) continue;
    most_free = free;
    best = id;
  }
  return TryOn(best, shard);
}

void HomePlanner::Place(size_t shard) {
  Shard& own = shards_[shard];
  if (own.planned) return;
  Begin(own);
  if (!TryOn(own.home, own)) TryElsewhere(own);
}

void HomePlanner::KeepAtHome(size_t shard) {
  Shard& own = shards_[shard];
  if (own.planned) return;
  Begin(own);
  TryOn(own.home, own);
}

// Without `keep_homes` each goes to the first worker with room, which packs tighter.
uint64_t HomePlanner::TryGroup(std::span<const size_t> group, bool keep_homes) {
  for (const size_t index : group) {
    Shard& shard = shards_[index];
    Begin(shard);
    if (keep_homes) TryOn(shard.home, shard);
  }
  uint64_t unplaced = 0;
  for (const size_t index : group) {
    Shard& shard = shards_[index];
    const auto fits = [&](const auto& worker) { return TryOn(worker.first, shard); };
    if (shard.target != 0) continue;
    if (!(keep_homes ? TryElsewhere(shard) : std::ranges::any_of(workers_, fits))) {
      unplaced += std::max<uint64_t>(shard.bytes, 1);
    }
  }
  return unplaced;
}

uint64_t HomePlanner::PlaceTogether(std::vector<size_t> group) {
  std::erase_if(group, [this](size_t shard) { return shards_[shard].planned; });
  std::ranges::stable_sort(group, std::greater(), [this](size_t i) { return shards_[i].bytes; });
  const std::map<WorkerId, Worker> before = workers_;
  uint64_t unplaced = 0;
  for (const bool keep_homes : {true, false}) {
    unplaced = TryGroup(group, keep_homes);
    if (unplaced == 0) return 0;
    workers_ = before;
    for (const size_t shard : group) {
      shards_[shard].planned = false;
      shards_[shard].target = 0;
    }
  }
  return unplaced;
}

bool FitsInto(std::span<const uint64_t> sizes, std::span<const uint64_t> budgets) {
  std::map<WorkerId, uint64_t> workers;
  for (const uint64_t budget : budgets) workers.emplace(workers.size() + 1, budget);
  std::vector<HomePlanner::Shard> shards;
  shards.reserve(sizes.size());
  for (const uint64_t bytes : sizes) shards.push_back({bytes});
  std::vector<size_t> all(sizes.size());
  std::iota(all.begin(), all.end(), 0);
  return HomePlanner(workers, shards).PlaceTogether(std::move(all)) == 0;
}

}  // namespace binfleet
