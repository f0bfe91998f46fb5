#include "server/coordinator/placer.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "core/bytes.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Up to here, a copy on every worker costs less than splitting every batch.
constexpr uint64_t kMaxAutoReplicatedBytes = 1 << 20;
// A block is cut into up to 2^8 ranges, so that a peak is spread over the workers, and into more if
// a range would pass 2^24 cells, so that none is a large part of a worker's memory.
constexpr int kRangesPerBlockShift = 8;
constexpr int kMaxRangeShift = 24;

uint64_t BlockBytes(const Layout& layout) {
  return (layout.cells_per_block() + layout.tile_cells() - 1) / layout.tile_cells() *
         layout.tile_bytes();
}

int RangeShift(const Layout& layout) {
  const auto block_shift = static_cast<int>(std::bit_width(layout.cells_per_block() - 1));
  return std::clamp(block_shift - kRangesPerBlockShift, layout.tile_shift(), kMaxRangeShift);
}

}  // namespace

absl::StatusOr<Placement> ChoosePlacement(Placement wanted, const Layout& layout,
                                          const Roster& roster) {
  if (wanted == Placement::kSharded) return wanted;
  const uint64_t bytes = BlockBytes(layout);
  const bool free_to_choose = wanted == Placement::kAuto;
  if (free_to_choose && (layout.grows() || bytes > kMaxAutoReplicatedBytes)) {
    return Placement::kSharded;
  }
  for (const Roster::Entry& worker : roster.List()) {
    if (bytes <= worker.budget()) continue;
    if (free_to_choose) return Placement::kSharded;
    return absl::ResourceExhaustedError(absl::StrCat(
        "it does not fit in memory: a replica takes ", FormatBytes(bytes), ", and ",
        worker.member->Describe(), " holds ", FormatBytes(worker.budget()), "; book it sharded"));
  }
  return Placement::kReplicated;
}

Placer::Placer(const Layout& layout, const Roster& roster)
    : roster_(roster), range_shift_(RangeShift(layout)), block_bytes_(BlockBytes(layout)) {}

absl::StatusOr<std::vector<Roster::Entry>> Placer::PresentWorkers() const {
  std::vector<Roster::Entry> workers = roster_.List();
  std::erase_if(workers, [](const Roster::Entry& worker) { return worker.away(); });
  if (workers.empty()) return absl::UnavailableError("the fleet has no workers");
  return workers;
}

// Shares this histogram's ranges out in proportion to free memory. A late worker owns none, and so
// takes the next ones.
absl::StatusOr<WorkerId> Placer::ChooseOwner() {
  BF_ASSIGN_OR_RETURN(const std::vector<Roster::Entry> workers, PresentWorkers());
  WorkerId best = 0;
  double most_room = -1;
  for (const Roster::Entry& worker : workers) {
    const WorkerId id = worker.member->id();
    const double room = static_cast<double>(worker.free()) / static_cast<double>(owned_[id] + 1);
    if (room <= most_room) continue;
    most_room = room;
    best = id;
  }
  ++owned_[best];
  return best;
}

absl::StatusOr<WorkerId> Placer::Claim(uint64_t range) {
  const absl::MutexLock lock(&mutex_);
  auto found = ranges_.find(range);
  if (found == ranges_.end() || found->second.owner == 0) {
    BF_ASSIGN_OR_RETURN(const WorkerId owner, ChooseOwner());
    found = ranges_.try_emplace(range).first;
    found->second.owner = owner;
  }
  ++found->second.claims;
  return found->second.owner;
}

void Placer::Commit(std::span<const uint64_t> ranges) {
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t range : ranges) ranges_[range].committed = true;
}

void Placer::Release(std::span<const uint64_t> ranges) {
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t number : ranges) {
    Range& range = ranges_[number];
    if (--range.claims > 0 || range.committed) continue;
    if (range.owner != 0) --owned_[range.owner];
    ranges_.erase(number);
  }
}

absl::StatusOr<Roster::Entry> Placer::NextReplica() {
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const std::vector<Roster::Entry> workers, PresentWorkers());
  // Passes over workers with no room for a copy. If that is all of them, the commit will say so.
  for (size_t tries = 0; tries < workers.size(); ++tries) {
    const Roster::Entry& worker = workers[turn_++ % workers.size()];
    if (worker.free() >= block_bytes_) replicas_.insert(worker.member->id());
    if (replicas_.contains(worker.member->id())) return worker;
  }
  return workers[turn_++ % workers.size()];
}

void Placer::Forget(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  for (auto& [number, range] : ranges_) {
    if (range.owner == worker) range.owner = 0;
  }
  owned_.erase(worker);
  replicas_.erase(worker);
}

}  // namespace binfleet
