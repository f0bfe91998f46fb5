#include "server/coordinator/placement/range_assigner.h"

#include <algorithm>
#include <bit>
#include <utility>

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
  for (const WorkerTable::Entry& worker : workers.List()) {
    if (bytes <= worker.budget()) continue;
    if (free_to_choose) return Placement::kSharded;
    return absl::ResourceExhaustedError(absl::StrCat(
        "it does not fit in memory: a replica takes ", FormatBytes(bytes), ", and ",
        worker.member->Describe(), " holds ", FormatBytes(worker.budget()), "; book it sharded"));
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
  std::erase_if(workers, [](const WorkerTable::Entry& worker) { return worker.draining(); });
  // If all are away, those with data directories can be expected back.
  const bool all_away = std::ranges::all_of(workers, &WorkerTable::Entry::away);
  std::erase_if(workers, [all_away](const WorkerTable::Entry& worker) {
    return worker.away() && !(all_away && worker.member->profile.durable());
  });
  if (workers.empty()) return absl::UnavailableError("the fleet has no workers");
  return workers;
}

// Shares ranges out in proportion to free memory. A late worker owns none, and so takes the next.
absl::StatusOr<WorkerId> RangeAssigner::ChooseOwner(uint64_t range) {
  BF_ASSIGN_OR_RETURN(const std::vector<WorkerTable::Entry> workers, Candidates());
  const WorkerTable::Entry* best = nullptr;
  double most_room = -1;
  for (const WorkerTable::Entry& worker : workers) {
    const Holding& own = holdings_[worker.member->id()];
    const uint64_t load = (own.seats + 1) * range_bytes_ + worker.claimed - own.claimed_bytes;
    const double room = static_cast<double>(worker.free()) / static_cast<double>(load);
    if (room <= most_room) continue;
    most_room = room;
    best = &worker;
  }
  if (colocation_ == nullptr) return best->member->id();
  const WorkerId usual = colocation_->Propose(range, best->member->id());
  const auto serves = [&](const WorkerTable::Entry& worker) {
    return worker.member->id() == usual && worker.free() >= best->free() / 2;
  };
  return std::ranges::any_of(workers, serves) ? usual : best->member->id();
}

void RangeAssigner::Claim(uint64_t number, WorkerId owner, uint64_t bytes) {
  Seat& seat = seats_[number];
  ++seat.claims;
  if (seat.owner != 0) return;
  seat.owner = owner;
  seat.claimed_bytes = static_cast<int64_t>(bytes);
  workers_.AddClaim(owner, seat.claimed_bytes);
  holdings_[owner].claimed_bytes += seat.claimed_bytes;
  ++holdings_[owner].seats;
}

void RangeAssigner::Unclaim(Seat& seat) {
  if (seat.claimed_bytes == 0) return;
  holdings_[seat.owner].claimed_bytes -= seat.claimed_bytes;
  workers_.AddClaim(seat.owner, -std::exchange(seat.claimed_bytes, 0));
}

absl::StatusOr<WorkerId> RangeAssigner::ClaimRange(uint64_t range) {
  const absl::MutexLock lock(&mutex_);
  const auto found = seats_.find(range);
  WorkerId owner = found == seats_.end() ? 0 : found->second.owner;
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
    const WorkerTable::Entry& worker = workers[turn_++ % workers.size()];
    const auto seat = seats_.find(worker.member->id());
    if ((seat != seats_.end() && seat->second.committed) ||
        worker.free() >= block_bytes_ + worker.claimed) {
      chosen = &worker;
      break;
    }
  }
  Claim(chosen->member->id(), chosen->member->id(), block_bytes_);
  return *chosen;
}

void RangeAssigner::Commit(std::span<const uint64_t> seats) {
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t number : seats) {
    Seat& seat = seats_[number];
    seat.committed = true;
    Unclaim(seat);
  }
}

void RangeAssigner::Release(std::span<const uint64_t> seats) {
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t number : seats) {
    Seat& seat = seats_[number];
    if (--seat.claims > 0 || seat.committed) continue;
    if (seat.owner != 0) --holdings_[seat.owner].seats;
    Unclaim(seat);
    seats_.erase(number);
  }
}

void RangeAssigner::Restore(WorkerId worker, std::span<const uint64_t> tiles) {
  const absl::MutexLock lock(&mutex_);
  for (const uint64_t tile : tiles) {
    const uint64_t number = sharded_ ? RangeOf(tile) : worker;
    if (!seats_.try_emplace(number, Seat{.owner = worker, .committed = true}).second) continue;
    ++holdings_[worker].seats;
    if (colocation_ != nullptr) colocation_->Propose(number, worker);
  }
}

void RangeAssigner::Forget(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  for (auto& [number, seat] : seats_) {
    if (seat.owner != worker) continue;
    Unclaim(seat);
    seat = {.claims = seat.claims};
  }
  holdings_.erase(worker);
}

}  // namespace binfleet
