// What ShardTable does for books, fills, reads and workers. The other two files of its name have
// the charges for memory and the checkpoints.
#include "server/coordinator/shards/shard_table.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/bytes.h"
#include "core/check.h"
#include "core/status.h"
#include "server/coordinator/shards/home_planner.h"

namespace binfleet {
namespace {

constexpr absl::Duration kRebalanceInterval = absl::Seconds(1);
// Memory that is free draws this many times as many new ranges as memory that another book has.
constexpr uint64_t kFreeMemoryWeight = 16;

uint64_t Sum(std::span<const uint64_t> numbers) {
  return std::reduce(numbers.begin(), numbers.end());
}

}  // namespace

ShardTable::ShardTable(Options options, WorkerTable& workers, Sequencer& sequencer)
    : options_(options),
      workers_(workers),
      sequencer_(sequencer),
      durable_(sequencer.log().durable()),
      map_(workers, sequencer.queues()) {
  const auto& budgets = sequencer.log().recovered().capacity.budgets();
  peak_budgets_.assign(budgets.begin(), budgets.end());
}

void ShardTable::Tick() {
  const std::vector<CommitLog::Unsaved> unsaved = sequencer_.log().ListUnsaved();
  const absl::MutexLock lock(&mutex_);
  MarkDueCheckpoints(unsaved);
  const MonotonicTime now = workers_.clock().Now();
  if (durable_ && settled_ && now >= next_rebalance_) {
    settled_ = !Rebalance(map_);
    if (settled_) next_rebalance_ = now + kRebalanceInterval;
  }
  if (!settled_) Schedule();
}

void ShardTable::Schedule() {
  settled_ =
      durable_ ? ScheduleHomes(map_, demands_, workers_.clock().Now()) : ScheduleDrains(map_);
}

void ShardTable::Reschedule() {
  const absl::MutexLock lock(&mutex_);
  Schedule();
}

void ShardTable::AddBook(BookNumber book) {
  const absl::MutexLock lock(&mutex_);
  // The log may still have changes for a shard of format 1 whose worker was drained.
  map_.books()[book].last_id = sequencer_.log().recovered().last_format1_worker;
}

void ShardTable::CloseBook(BookNumber book) {
  const absl::MutexLock lock(&mutex_);
  BookShards& own = map_.books().at(book);
  for (auto& [id, shard] : own.shards) {
    map_.Unassign({book, id}, shard);
    map_.queues().ForgetShard({book, id});
    shard.checkpoints.clear();
  }
  own.closed = true;
  settled_ = false;
}

void ShardTable::ForgetBook(BookNumber book) {
  const absl::MutexLock lock(&mutex_);
  map_.books().erase(book);
}

void ShardTable::RestoreShard(const FleetRecord::Shard& recovered) {
  const absl::MutexLock lock(&mutex_);
  BookShards& book = map_.books().at(recovered.key.book);
  book.last_id = std::max(book.last_id, recovered.key.id);
  ShardRecord& shard = book.shards[recovered.key.id];
  shard.committed = true;
  shard.saved = recovered.saved;
  shard.stale_until = recovered.last;
  shard.awaits_import = recovered.awaits_import();
  for (const worker_pb::Checkpoint& checkpoint : recovered.checkpoints) {
    shard.checkpoints.push_back({checkpoint, sequencer_.log().objects().Pin(checkpoint.name())});
  }
  map_.queues().RestoreShard(recovered.key, recovered.last);
}

absl::StatusOr<ShardTable::Spread> ShardTable::SpreadOf(BookNumber book) {
  const absl::MutexLock lock(&mutex_);
  Spread spread = {.capacity_workers = peak_budgets_.size()};
  std::vector<WorkerTable::Entry> entries = workers_.List();
  std::erase_if(entries, [](const WorkerTable::Entry& one) { return one.draining || one.away(); });
  std::vector<uint64_t> others;  // What other books have on each.
  for (const WorkerTable::Entry& entry : entries) {
    spread.workers.push_back({entry.worker->id(), entry.budget(), entry.free(), entry.claimed()});
    others.push_back(entry.used);
  }
  for (const auto& [id, shard] : map_.books().at(book).shards) {
    spread.all.push_back(id);
    const WorkerId worker = shard.home != 0 ? shard.worker : shard.preferred;
    const auto room = std::ranges::lower_bound(spread.workers, worker, {}, &Room::worker);
    if (room != spread.workers.end() && room->worker == worker) {
      room->shards.push_back(id);
      others[room - spread.workers.begin()] -= shard.charged;
    } else if (shard.home == 0 && !shard.awaits_import) {
      spread.homeless.push_back(id);
    }
  }
  for (size_t i = 0; durable_ && i < others.size(); ++i) {
    spread.workers[i].available += others[i] / kFreeMemoryWeight;
  }
  if (!spread.workers.empty()) return spread;
  if (!durable_ || peak_budgets_.empty()) return absl::UnavailableError("the fleet has no workers");
  const uint64_t budget = std::ranges::max(peak_budgets_);
  spread.workers.push_back({0, budget, budget, 0, std::exchange(spread.homeless, {})});
  return spread;
}

ShardId ShardTable::OpenShard(BookNumber book, WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  BookShards& own = map_.books().at(book);
  own.shards[++own.last_id].preferred = worker;
  return own.last_id;
}

void ShardTable::Prefer(ShardKey shard, WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  ShardRecord& own = map_.books().at(shard.book).shards.at(shard.id);
  if (own.home == 0) own.preferred = worker;
}

std::vector<uint64_t> ShardTable::PresentBudgets() const {
  std::vector<uint64_t> budgets;
  for (const WorkerTable::Entry& entry : workers_.List()) budgets.push_back(entry.budget());
  return budgets;
}

uint64_t ShardTable::largest_budget() const {
  const absl::MutexLock lock(&mutex_);
  uint64_t largest = 0;
  for (const std::vector<uint64_t>& budgets : {PresentBudgets(), peak_budgets_}) {
    for (const uint64_t budget : budgets) largest = std::max(largest, budget);
  }
  return largest;
}

std::vector<uint64_t> ShardTable::UpdateCapacity(bool shrink) {
  const absl::MutexLock lock(&mutex_);
  std::vector<uint64_t> present = PresentBudgets();
  if (durable_ && !present.empty() && (shrink || Sum(present) >= Sum(peak_budgets_))) {
    peak_budgets_ = std::move(present);
  }
  return peak_budgets_;
}

ShardTable::Demand::Demand(ShardTable& table, std::vector<ShardKey> shards) : table_(table) {
  const absl::MutexLock lock(&table_.mutex_);
  demand_ = table_.demands_.insert(table_.demands_.end(), {std::move(shards)});
  bool replan = false;
  for (const ShardKey key : demand_->shards) {
    const ShardRecord* shard = table_.map_.Find(key);
    if (shard == nullptr) continue;
    table_.map_.books().at(key.book).last_use = table_.workers_.clock().Now();
    replan = replan || shard->lacks_memory() || shard->leaving;
  }
  if (replan) table_.Schedule();
}

ShardTable::Demand::~Demand() {
  const absl::MutexLock lock(&table_.mutex_);
  table_.demands_.erase(demand_);
}

absl::StatusOr<std::optional<ShardTable::Home>> ShardTable::Demand::FindHome(ShardKey shard) const {
  const absl::MutexLock lock(&table_.mutex_);
  const ShardRecord* found = table_.map_.Find(shard);
  if (found == nullptr) return absl::UnavailableError("the book has been closed");
  if (found->awaits_import) return table_.AwaitsImport(shard);
  if (!found->load_error.empty()) return absl::UnavailableError(found->load_error);
  if (found->lacks_memory()) BF_RETURN_IF_ERROR(demand_->refusal);
  if (found->lacks_memory() && found->target != 0) {
    // Others must be saved before it has room.
    BF_RETURN_IF_ERROR(table_.workers_.CheckHealthy(found->target));
  }
  if (found->home == 0) return std::nullopt;
  BF_ASSIGN_OR_RETURN(WorkerPtr worker, table_.workers_.FindPresent(found->worker));
  return Home{std::move(worker), found->home};
}

std::vector<HomeId> ShardTable::AddWorker(
    const WorkerPtr& worker,
    const google::protobuf::RepeatedPtrField<worker_pb::RegisterRequest::Shard>& kept) {
  const absl::MutexLock lock(&mutex_);
  map_.queues().AddWorker(worker->id());
  workers_.Add(worker);
  std::vector<HomeId> homes;
  for (const worker_pb::RegisterRequest::Shard& copy : kept) {
    const ShardKey key = ShardKey::Of(copy.key());
    const LogPosition applied = LogPosition::Of(copy.applied());
    ShardRecord* shard = durable_ ? map_.Find(key) : nullptr;
    // The log has every change after `saved`, and none before it for certain.
    const bool adopts = shard != nullptr && !shard->awaits_import && shard->saved <= applied &&
                        applied <= map_.queues().LastOf(key) &&
                        (shard->home == 0 || map_.queues().IsLoading(key)) &&
                        shard->footprint() <= map_.FreeOn(worker->id());
    if (adopts) {
      map_.Unassign(key, *shard);
      map_.Assign(key, *shard, worker->id(), applied);
    }
    homes.push_back(adopts ? shard->home : 0);
  }
  Schedule();
  return homes;
}

std::vector<BookNumber> ShardTable::RemoveWorker(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  workers_.Remove(worker);
  std::set<BookNumber> lost;
  map_.ForEach([&](ShardKey key, ShardRecord& shard, const BookShards& /*book*/) {
    mutex_.AssertHeld();
    if (shard.worker != worker) return;
    map_.Unassign(key, shard);
    if (durable_) return;
    if (shard.bytes > 0) {
      lost.insert(key.book);
    } else {  // It had only histograms that have been removed, and starts afresh.
      map_.queues().ForgetShard(key);
      shard = {};
    }
  });
  map_.queues().RemoveWorker(worker);
  Schedule();
  return {lost.begin(), lost.end()};
}

absl::StatusOr<bool> ShardTable::IsEmpty(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  bool empty = true;
  bool stuck = false;
  uint64_t bytes = 0;
  map_.ForEach([&](ShardKey /*key*/, const ShardRecord& shard, const BookShards& /*book*/) {
    if (shard.worker != worker) return;
    empty = false;
    stuck = stuck || (!durable_ && shard.target == 0);
    bytes += shard.footprint();
  });
  if (!stuck) return empty;
  uint64_t free = 0;
  bool others = false;
  for (const WorkerTable::Entry& other : workers_.List()) {
    if (other.draining || other.away()) continue;
    others = true;
    free += other.free();
  }
  if (!others) return absl::FailedPreconditionError("no other worker is there to take its cells");
  return absl::ResourceExhaustedError(absl::StrCat("its shards take ", FormatBytes(bytes),
                                                   ", and the other workers have ",
                                                   FormatBytes(free), " free; add a worker"));
}

void ShardTable::Describe(v1::FleetStatus& status) const {
  const absl::MutexLock lock(&mutex_);
  for (const auto& [number, book] : map_.books()) {
    if (book.closed) continue;
    for (const auto& [id, shard] : book.shards) {
      if (shard.home == 0) status.set_unloaded_bytes(status.unloaded_bytes() + shard.bytes);
      for (const PinnedCheckpoint& checkpoint : shard.checkpoints) {
        status.set_checkpoint_bytes(status.checkpoint_bytes() + checkpoint.objects.bytes());
      }
    }
  }
}

}  // namespace binfleet
