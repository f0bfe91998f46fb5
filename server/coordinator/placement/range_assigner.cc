#include "server/coordinator/placement/range_assigner.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/bytes.h"
#include "core/check.h"
#include "core/status.h"

namespace binfleet {
namespace {

// Up to here, a copy on every worker costs less than splitting every batch.
constexpr uint64_t kMaxAutoReplicatedBytes = 1 << 20;
// A block is cut into up to 2^8 ranges, so that a peak is spread over the workers, and into more if
// a range would pass 2^24 cells, so that none is a large part of a worker's memory.
constexpr int kRangesPerBlockShift = 8;
constexpr int kMaxRangeShift = 24;
// Smaller histograms have too few ranges to fill the workers evenly if they all agreed.
constexpr uint64_t kMinColocatedCells = 1 << 20;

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
                                          const WorkerTable& workers) {
  if (wanted == Placement::kSharded) return wanted;
  const uint64_t bytes = BlockBytes(layout);
  const bool free_to_choose = wanted == Placement::kAuto;
  if (free_to_choose && (layout.grows() || bytes > kMaxAutoReplicatedBytes)) {
    return Placement::kSharded;
  }
  for (const WorkerTable::Entry& entry : workers.List()) {
    if (bytes <= entry.budget()) continue;
    if (free_to_choose) return Placement::kSharded;
    return absl::ResourceExhaustedError(absl::StrCat(
        "it does not fit in memory: a replica takes ", FormatBytes(bytes), ", and ",
        entry.worker->Describe(), " holds ", FormatBytes(entry.budget()), "; book it sharded"));
  }
  return Placement::kReplicated;
}

RangeAssigner::RangeAssigner(const Layout& layout, Placement placement, uint64_t first_turn,
                             WorkerTable& workers, Colocation& colocation)
    : workers_(workers),
      sharded_(placement == Placement::kSharded),
      colocation_(sharded_ && !layout.grows() && layout.cells_per_block() >= kMinColocatedCells
                      ? &colocation
                      : nullptr),
      tile_shift_(layout.tile_shift()),
      range_shift_(RangeShift(layout)),
      range_bytes_(layout.cell_bytes() << range_shift_),
      block_bytes_(BlockBytes(layout)),
      turn_(first_turn) {}

absl::StatusOr<std::vector<WorkerTable::Entry>> RangeAssigner::Candidates() const {
  std::vector<WorkerTable::Entry> workers = workers_.List();
  std::erase_if(workers, [](const WorkerTable::Entry& entry) { return entry.draining(); });
  // If all are away, those with data directories can be expected back.
  const bool all_away = std::ranges::all_of(workers, &WorkerTable::Entry::away);
  std::erase_if(workers, [all_away](const WorkerTable::Entry& entry) {
    return entry.away() && !(all_away && entry.worker->profile.durable());
  });
  if (workers.empty()) return absl::UnavailableError("the fleet has no workers");
  return workers;
}

// Shares ranges out in proportion to free memory. A late worker owns none, and so takes the next.
absl::StatusOr<WorkerId> RangeAssigner::ChooseOwner(uint64_t range) {
  BF_ASSIGN_OR_RETURN(const std::vector<WorkerTable::Entry> workers, Candidates());
  const WorkerTable::Entry* best = nullptr;
  double most_room = -1;
  for (const WorkerTable::Entry& entry : workers) {
    const WorkerLoad& own = loads_[entry.worker->id()];
    const uint64_t load = (own.units + 1) * range_bytes_ + entry.claimed - own.claimed_bytes;
    const double room = static_cast<double>(entry.free()) / static_cast<double>(load);
    if (room <= most_room) continue;
    most_room = room;
    best = &entry;
  }
  if (colocation_ == nullptr) return best->worker->id();
  const WorkerId usual = colocation_->Propose(range, best->worker->id());
  const auto serves = [&](const WorkerTable::Entry& entry) {
    return entry.worker->id() == usual && entry.free() >= best->free() / 2;
  };
  return std::ranges::any_of(workers, serves) ? usual : best->worker->id();
}

void RangeAssigner::Claim(uint64_t unit, WorkerId owner, uint64_t bytes) {
  Assignment& assignment = assignments_[unit];
  ++assignment.claims;
  if (assignment.owner != 0) return;
  assignment.owner = owner;
  assignment.claimed_bytes = static_cast<int64_t>(bytes);
  workers_.AddClaim(owner, assignment.claimed_bytes);
  loads_[owner].claimed_bytes += assignment.claimed_bytes;
  ++loads_[owner].units;
}

void RangeAssigner::Unclaim(Assignment& assignment) {
  if (assignment.claimed_bytes == 0) return;
  loads_[assignment.owner].claimed_bytes -= assignment.claimed_bytes;
  workers_.AddClaim(assignment.owner, -std::exchange(assignment.claimed_bytes, 0));
}

absl::StatusOr<WorkerId> RangeAssigner::ClaimRange(uint64_t range) {
  const absl::MutexLock lock(&mutex_);
  const auto found = assignments_.find(range);
  WorkerId owner = found == assignments_.end() ? 0 : found->second.owner;
  if (owner == 0) {
    BF_ASSIGN_OR_RETURN(owner, ChooseOwner(range));
  }
  Claim(range, owner, range_bytes_);
  return owner;
}

absl::StatusOr<WorkerTable::Entry> RangeAssigner::ClaimReplica() {
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const std::vector<WorkerTable::Entry> workers, Candidates());
  // Passes over workers with no room for a copy. If that is all of them, the commit will say so.
  const WorkerTable::Entry* chosen =
      &*std::ranges::max_element(workers, {}, &WorkerTable::Entry::free);
  for (size_t tries = 0; tries < workers.size(); ++tries) {
    const WorkerTable::Entry& entry = workers[turn_++ % workers.size()];
    const auto assignment = assignments_.find(entry.worker->id());
    if ((assignment != assignments_.end() && assignment->second.committed) ||
        entry.free() >= block_bytes_ + entry.claimed) {
      chosen = &entry;
      break;
    }
  }
  Claim(chosen->worker->id(), chosen->worker->id(), block_bytes_);
  return *chosen;
}

void RangeAssigner::Commit(std::span<const uint64_t> units) {
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t unit : units) {
    Assignment& assignment = assignments_[unit];
    BF_CHECK(assignment.claims > 0);
    assignment.committed = true;
    Unclaim(assignment);
  }
}

void RangeAssigner::Release(std::span<const uint64_t> units) {
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t unit : units) {
    Assignment& assignment = assignments_[unit];
    BF_CHECK(assignment.claims > 0);
    if (--assignment.claims > 0 || assignment.committed) continue;
    if (assignment.owner != 0) {
      --loads_[assignment.owner].units;
      if (colocation_ != nullptr) colocation_->Release(unit);
    }
    Unclaim(assignment);
    assignments_.erase(unit);
  }
  // A hash table keeps its size after erasures, and a refused task may have made it huge.
  if (assignments_.size() < assignments_.capacity() / 8) assignments_.rehash(0);
}

void RangeAssigner::Restore(WorkerId worker, std::span<const uint64_t> tiles) {
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t tile : tiles) {
    const uint64_t unit = sharded_ ? RangeOf(tile) : worker;
    if (!assignments_.try_emplace(unit, Assignment{.owner = worker, .committed = true}).second)
      continue;
    ++loads_[worker].units;
    if (colocation_ != nullptr) colocation_->Propose(unit, worker);
  }
}

void RangeAssigner::UnassignWorker(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  for (auto& [unit, assignment] : assignments_) {
    if (assignment.owner != worker) continue;
    if (colocation_ != nullptr) colocation_->Release(unit);
    Unclaim(assignment);
    assignment = {.claims = assignment.claims};
  }
  loads_.erase(worker);
}

}  // namespace binfleet
