#include "server/coordinator/placement/range_assigner.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/bytes.h"
#include "core/cell_memory.h"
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
// But a block has at most 2^12, or those 2^8 if it is one of many, since each takes memory here.
constexpr int kMaxRangesShift = 12;
// Smaller histograms have too few ranges to fill the workers evenly if they all agreed.
constexpr uint64_t kMinColocatedCells = 1 << 20;

// Each is summed in every read, and saved in checkpoints of its own.
constexpr size_t kMaxReplicas = 8;

uint64_t BlockBytes(const Layout& layout) {
  return SaturatedProduct((layout.cells_per_block() - 1) / layout.tile_cells() + 1,
                          layout.tile_bytes());
}

}  // namespace

int RangeShift(const Layout& layout) {
  const auto block_shift = static_cast<int>(std::bit_width(layout.cells_per_block() - 1));
  const int usual = std::max(block_shift - kRangesPerBlockShift, layout.tile_shift());
  if (layout.grows()) return usual;
  return std::max(std::min(usual, kMaxRangeShift), block_shift - kMaxRangesShift);
}

Run TilesOfRange(const Layout& layout, uint64_t range) {
  const int shift = RangeShift(layout) - layout.tile_shift();
  const uint64_t end =
      ((layout.max_blocks() * layout.cells_per_block() - 1) >> layout.tile_shift()) + 1;
  const uint64_t first = std::min(range << shift, end);
  return {first, std::min((range + 1) << shift, end) - first};
}

uint64_t DenseBytes(const Layout& layout, std::span<const uint64_t> ranges) {
  uint64_t tiles = 0;
  for (const uint64_t range : ranges) tiles += TilesOfRange(layout, range).count;
  return SaturatedProduct(tiles, layout.tile_bytes());
}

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
                             ShardChooser& shards, Colocation& colocation)
    : shards_(shards),
      sharded_(placement == Placement::kSharded),
      colocation_(sharded_ && !layout.grows() && layout.cells_per_block() >= kMinColocatedCells
                      ? &colocation
                      : nullptr),
      range_shift_(RangeShift(layout)),
      unit_bytes_(static_cast<int64_t>(sharded_ ? layout.cell_bytes()
                                                      << std::min(range_shift_, kMaxRangeShift)
                                                : BlockBytes(layout))),
      turn_(first_turn) {}

// Shares ranges out in proportion to free memory. A late worker owns none, and so takes the next.
const ShardTable::Room& RangeAssigner::ChooseWorker(const ShardTable::Spread& spread) {
  const ShardTable::Room* best = &spread.workers.front();
  double most_room = -1;
  for (const ShardTable::Room& room : spread.workers) {
    uint64_t units = 1;
    for (const ShardId shard : room.shards) units += units_[shard];
    const uint64_t others = room.claimed - std::min(room.claimed, claimed_bytes_[room.worker]);
    const double share =
        static_cast<double>(room.available) / static_cast<double>(units * unit_bytes_ + others);
    if (share <= most_room) continue;
    most_room = share;
    best = &room;
  }
  return *best;
}

void RangeAssigner::Assign(uint64_t unit, ShardId owner, WorkerId worker) {
  assignments_[unit] = {.owner = owner, .claimed_on = worker};
  ++units_[owner];
  shards_.Declare(owner, unit_bytes_);
  if (worker == 0) return;
  shards_.table().workers().AddClaim(worker, unit_bytes_);
  claimed_bytes_[worker] += unit_bytes_;
}

void RangeAssigner::Unassign(uint64_t unit, Assignment& assignment) {
  Unclaim(assignment);
  --units_[assignment.owner];
  shards_.Declare(assignment.owner, -unit_bytes_);
  if (colocation_ != nullptr) colocation_->Release(unit);
}

void RangeAssigner::Unclaim(Assignment& assignment) {
  if (assignment.claimed_on == 0) return;
  claimed_bytes_[assignment.claimed_on] -= unit_bytes_;
  shards_.table().workers().AddClaim(std::exchange(assignment.claimed_on, 0), -unit_bytes_);
}

absl::StatusOr<ShardId> RangeAssigner::ClaimRange(uint64_t range) {
  const absl::MutexLock lock(&mutex_);
  if (!assignments_.contains(range)) {
    BF_ASSIGN_OR_RETURN(const ShardTable::Spread spread, shards_.Spread());
    const ShardTable::Room* room = &ChooseWorker(spread);
    ShardId owner = shards_.Choose(spread, *room);
    const ShardId usual = colocation_ == nullptr ? owner : colocation_->Propose(range, owner);
    const auto home = std::ranges::find_if(spread.workers, [&](const ShardTable::Room& other) {
      return std::ranges::count(other.shards, usual) > 0;
    });
    if (home != spread.workers.end() && home->available >= room->available / 2) {
      owner = usual;
      room = &*home;
    }
    Assign(range, owner, room->worker);
  }
  Assignment& assignment = assignments_[range];
  ++assignment.claims;
  return assignment.owner;
}

void RangeAssigner::FindCommitted(std::span<const uint64_t> ranges, std::span<ShardId> owners) {
  const absl::ReaderMutexLock lock(&mutex_);
  const auto& assignments = assignments_;
  constexpr size_t kAhead = 16;  // With many labels, the table is far larger than the cache.
  for (size_t i = 0; i < ranges.size(); ++i) {
    if (i + kAhead < ranges.size()) assignments.prefetch(ranges[i + kAhead]);
    const auto found = assignments.find(ranges[i]);
    if (found != assignments.end() && found->second.committed) owners[i] = found->second.owner;
  }
}

ShardId RangeAssigner::ReplicaOn(const ShardTable::Room& room) const {
  for (const ShardId shard : room.shards) {
    if (assignments_.contains(shard)) return shard;
  }
  return 0;
}

absl::StatusOr<ShardId> RangeAssigner::ClaimReplica() {
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const ShardTable::Spread spread, shards_.Spread());
  std::vector<ShardId> homeless = spread.homeless;
  std::erase_if(homeless, [this](ShardId shard) {
    mutex_.AssertHeld();
    return !assignments_.contains(shard);
  });
  // Passes over workers with no room for a copy. If that is all of them, the commit will say so.
  const ShardTable::Room* chosen = nullptr;
  for (size_t tries = 0; chosen == nullptr && tries < spread.workers.size(); ++tries) {
    const ShardTable::Room& room = spread.workers[turn_++ % spread.workers.size()];
    const ShardId replica = ReplicaOn(room);
    const bool may_add = replica != 0 || assignments_.size() < kMaxReplicas;
    if ((replica != 0 && assignments_[replica].committed) ||
        (may_add && room.available >= unit_bytes_ + room.claimed)) {
      chosen = &room;
    }
  }
  if (chosen == nullptr)
    chosen = &*std::ranges::max_element(spread.workers, {}, &ShardTable::Room::available);
  ShardId shard = ReplicaOn(*chosen);
  // A replica that is out of memory comes back before another is made.
  if (shard == 0 && !homeless.empty()) shard = homeless.front();
  if (shard == 0 && assignments_.size() >= kMaxReplicas) {
    shard = std::ranges::find_if(units_, [](const auto& one) { return one.second > 0; })->first;
  }
  if (shard == 0) shard = shards_.Choose(spread, *chosen);
  if (!assignments_.contains(shard)) Assign(shard, shard, chosen->worker);
  ++assignments_[shard].claims;
  return shard;
}

bool RangeAssigner::Reclaim(uint64_t unit, ShardId owner) {
  const absl::MutexLock lock(&mutex_);
  const auto found = assignments_.find(unit);
  if (found == assignments_.end() || found->second.owner != owner) return false;
  ++found->second.claims;
  return true;
}

bool RangeAssigner::IsCommitted(uint64_t unit) {
  const absl::MutexLock lock(&mutex_);
  return assignments_.at(unit).committed;
}

void RangeAssigner::Commit(std::span<const uint64_t> units) {
  if (units.empty()) return;
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t unit : units) {
    Assignment& assignment = assignments_[unit];
    BF_CHECK(assignment.claims > 0);
    assignment.committed = true;
    Unclaim(assignment);
  }
}

void RangeAssigner::Release(std::span<const uint64_t> units) {
  if (units.empty()) return;
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t unit : units) {
    Assignment& assignment = assignments_[unit];
    BF_CHECK(assignment.claims > 0);
    if (--assignment.claims > 0 || assignment.committed) continue;
    Unassign(unit, assignment);
    assignments_.erase(unit);
  }
  // A hash table keeps its size after erasures, and a refused task may have made it huge.
  if (assignments_.size() < assignments_.capacity() / 8) assignments_.rehash(0);
}

void RangeAssigner::Restore(ShardId shard, std::span<const uint64_t> ranges) {
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t range : ranges) {
    const uint64_t unit = sharded_ ? range : shard;
    if (assignments_.contains(unit)) continue;
    Assign(unit, shard, /*worker=*/0);
    assignments_[unit].committed = true;
    if (colocation_ != nullptr) colocation_->Propose(unit, shard);
  }
}

void RangeAssigner::Uncommit() {
  const absl::MutexLock lock(&mutex_);
  for (auto next = assignments_.begin(); next != assignments_.end();) {
    const auto one = next++;
    one->second.committed = false;
    if (one->second.claims > 0) continue;
    Unassign(one->first, one->second);
    assignments_.erase(one);
  }
}

}  // namespace binfleet
