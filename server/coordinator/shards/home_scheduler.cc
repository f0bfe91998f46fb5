#include "server/coordinator/shards/home_scheduler.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "core/bytes.h"
#include "server/coordinator/shards/home_planner.h"

namespace binfleet {
namespace {

// A book that was used more recently gives way only to reads and checkpoints.
constexpr absl::Duration kIdleAfter = absl::Seconds(10);
// Moving a smaller shard gains nothing.
constexpr uint64_t kMinRebalancedBytes = uint64_t{1} << 20;

// In the order in which they get memory.
enum class Claim : uint8_t { kCheckpoint, kResident, kWaiting, kIdle, kIdleWaiting, kNone };

bool IsServing(const WorkerTable::Entry& entry) { return !entry.away() && !entry.draining; }

void MarkLeaving(ShardMap& map, ShardKey key, ShardRecord& shard, bool leaving) {
  shard.leaving = leaving;
  if (leaving) map.to_save().insert(key);
}

class Schedule {
 public:
  Schedule(ShardMap& map, MonotonicTime now) : map_(map) {
    std::set<WorkerId> away;
    for (const WorkerTable::Entry& entry : map.workers().List()) {
      if (IsServing(entry)) budgets_[entry.worker->id()] = entry.budget();
      if (entry.away()) away.insert(entry.worker->id());
    }
    map.ForEach([&](ShardKey key, ShardRecord& shard, const BookShards& book) {
      if (shard.awaits_import) return;
      if (away.contains(shard.worker)) {  // It stays until its worker is back, or is given up.
        settled_ = false;
        return;
      }
      shard.rebalancing = shard.rebalancing && budgets_.contains(shard.preferred);
      positions_[key] = items_.size();
      items_.push_back(
          {key, &shard, ClaimOf(shard, now - book.last_use > kIdleAfter), book.last_use});
      planned_.push_back(
          {shard.footprint(), shard.rebalancing ? shard.preferred : shard.worker, shard.preferred});
    });
  }

  bool Run(std::list<ShardDemand>& demands) {
    HomePlanner planner(budgets_, planned_);
    for (ShardDemand& demand : demands) PlaceDemand(planner, demand);
    std::vector<size_t> order(items_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [this](size_t i) {
      return std::tuple(items_[i].claim, items_[i].shard->home == 0, -items_[i].last_use);
    });
    for (const size_t i : order) {
      if (items_[i].claim == Claim::kIdle) {
        planner.KeepAtHome(i);
      } else if (items_[i].claim != Claim::kNone) {
        planner.Place(i);
      }
    }
    for (const size_t i : order) Leave(items_[i], planned_[i].target);
    for (const size_t i : order) Arrive(items_[i]);
    return settled_;
  }

 private:
  struct Item {
    ShardKey key;
    ShardRecord* shard;
    Claim claim;
    MonotonicTime last_use;
  };

  Claim ClaimOf(const ShardRecord& shard, bool idle) const {
    if (shard.checkpoint_due || shard.stale_bytes > 0) return Claim::kCheckpoint;
    if (budgets_.contains(shard.worker)) return idle ? Claim::kIdle : Claim::kResident;
    if (!shard.wanted) return Claim::kNone;
    return idle ? Claim::kIdleWaiting : Claim::kWaiting;
  }

  void PlaceDemand(HomePlanner& planner, ShardDemand& demand) {
    std::vector<size_t> group;
    std::vector<uint64_t> sizes;
    for (const ShardKey key : demand.shards) {
      if (!positions_.contains(key)) continue;
      sizes.push_back(planned_[group.emplace_back(positions_[key])].bytes);
    }
    const uint64_t unplaced = planner.PlaceTogether(std::move(group));
    demand.refusal = unplaced == 0 ? absl::OkStatus() : DescribeShortage(sizes, unplaced);
    settled_ = settled_ && unplaced == 0;
  }

  absl::Status DescribeShortage(std::span<const uint64_t> sizes, uint64_t unplaced) const {
    std::vector<uint64_t> budgets;
    for (const auto& [worker, budget] : budgets_) budgets.push_back(budget);
    if (FitsInto(sizes, budgets)) {
      return absl::UnavailableError("earlier reads of other cells take the workers' memory");
    }
    const uint64_t needed = std::reduce(sizes.begin(), sizes.end());
    const uint64_t present = std::reduce(budgets.begin(), budgets.end());
    const std::string workers = budgets.empty()
                                    ? "the fleet has no workers"
                                    : absl::StrCat("the workers have ", FormatBytes(present));
    return absl::UnavailableError(
        absl::StrCat("the read needs ", FormatBytes(needed), " of cells in memory, and ", workers,
                     "; ", FormatBytes(needed > present ? needed - present : unplaced),
                     " are missing, so add workers"));
  }

  void Leave(const Item& item, WorkerId target) {
    ShardRecord& shard = *item.shard;
    shard.target = target;
    if (shard.home == 0) return;
    MarkLeaving(map_, item.key, shard, target != shard.worker);
    if (!shard.leaving) {
      shard.rebalancing = false;
      return;
    }
    settled_ = false;
    // It has nothing that the store lacks.
    if (map_.queues().IsLoading(item.key)) {
      map_.Unassign(item.key, shard);
      shard.wanted = target != 0;
    }
  }

  void Arrive(const Item& item) {
    ShardRecord& shard = *item.shard;
    if (shard.leaving || !shard.lacks_memory()) return;
    if (shard.home != 0) {
      map_.Recharge(item.key, shard);
    } else if (shard.target != 0 && map_.FreeOn(shard.target) >= shard.footprint()) {
      map_.Assign(item.key, shard, shard.target);
    }
    const bool waits = shard.target != 0 || item.claim < Claim::kIdle;
    settled_ = settled_ && !(waits && shard.lacks_memory());
  }

  ShardMap& map_;
  std::map<WorkerId, uint64_t> budgets_;
  std::vector<Item> items_;
  std::vector<HomePlanner::Shard> planned_;  // For each item.
  std::map<ShardKey, size_t> positions_;
  bool settled_ = true;
};

}  // namespace

bool ScheduleHomes(ShardMap& map, std::list<ShardDemand>& demands, MonotonicTime now) {
  return Schedule(map, now).Run(demands);
}

bool ScheduleDrains(ShardMap& map) {
  std::map<WorkerId, uint64_t> free;
  std::set<WorkerId> draining;
  for (const WorkerTable::Entry& entry : map.workers().List()) {
    if (IsServing(entry)) free[entry.worker->id()] = entry.free();
    if (entry.draining) draining.insert(entry.worker->id());
  }
  std::vector<ShardKey> keys;
  std::vector<HomePlanner::Shard> planned;
  map.ForEach([&](ShardKey key, ShardRecord& shard, const BookShards& /*book*/) {
    shard.leaving = false;
    if (!draining.contains(shard.worker)) return;
    keys.push_back(key);
    planned.push_back({shard.footprint()});
  });
  std::vector<size_t> all(keys.size());
  std::iota(all.begin(), all.end(), 0);
  HomePlanner(free, planned).PlaceTogether(std::move(all));
  for (size_t i = 0; i < keys.size(); ++i) {
    ShardRecord& shard = *map.Find(keys[i]);
    shard.target = planned[i].target;
    MarkLeaving(map, keys[i], shard, shard.target != 0);
  }
  return keys.empty();
}

bool Rebalance(ShardMap& map) {
  std::vector<WorkerTable::Entry> workers = map.workers().List();
  std::erase_if(workers, std::not_fn(IsServing));
  if (workers.size() < 2) return false;
  const auto share = [](uint64_t bytes, const WorkerTable::Entry& entry) {
    return static_cast<double>(bytes) / static_cast<double>(entry.budget());
  };
  const auto load = [&](const WorkerTable::Entry& entry) { return share(entry.used, entry); };
  const WorkerTable::Entry& emptiest = *std::ranges::min_element(workers, {}, load);
  const WorkerTable::Entry& fullest = *std::ranges::max_element(workers, {}, load);
  // A smaller difference comes and goes while a book is being filled.
  if (load(emptiest) > 0.7 * load(fullest)) return false;
  ShardRecord* best = nullptr;
  map.ForEach([&](ShardKey /*key*/, ShardRecord& shard, const BookShards& /*book*/) {
    const uint64_t bytes = shard.footprint();
    if (shard.worker != fullest.worker->id() || bytes < kMinRebalancedBytes) return;
    // The two do not swap places, so no shard comes back.
    if (share(emptiest.used + bytes, emptiest) > share(fullest.used - bytes, fullest)) return;
    if (best == nullptr || bytes > best->footprint()) best = &shard;
  });
  if (best == nullptr) return false;
  best->rebalancing = true;
  best->preferred = emptiest.worker->id();
  return true;
}

}  // namespace binfleet
