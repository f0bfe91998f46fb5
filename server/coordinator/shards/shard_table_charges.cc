// What ShardTable charges for the memory of cells, and refunds.
#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/bytes.h"
#include "core/status.h"
#include "server/coordinator/shards/home_planner.h"
#include "server/coordinator/shards/shard_table.h"

namespace binfleet {
namespace {

// Lists turn dense early only within this part of the budgets, so that a fleet which is short
// of memory does not spend it on speed.
constexpr uint64_t kBudgetPerEarlyDense = 4;

uint64_t Total(std::span<const uint64_t> bytes) { return std::reduce(bytes.begin(), bytes.end()); }

uint64_t GrowthOf(const std::map<ShardId, uint64_t>& bytes, ShardId shard) {
  const auto found = bytes.find(shard);
  return found == bytes.end() ? 0 : found->second;
}

}  // namespace

void ShardTable::RestoreCharge(ShardKey shard, uint32_t histogram, uint64_t range_bytes,
                               uint64_t bytes, bool stale) {
  const absl::MutexLock lock(&mutex_);
  ShardRecord* found = map_.Find(shard);
  if (found == nullptr) return;
  if (stale) {
    found->stale_bytes += bytes;
    map_.to_save().insert(shard);
    settled_ = false;
    return;
  }
  found->charges[histogram] = {range_bytes, bytes, map_.queues().LastOf(shard)};
  found->bytes += bytes;
  // If no change follows the checkpoint, no worker will report.
  if (found->checkpoints.empty()) return;
  const worker_pb::Checkpoint& newest = found->checkpoints.back().objects;
  const auto use = std::ranges::find(newest.uses(), histogram, &worker_pb::MemoryUse::histogram);
  if (use == newest.uses().end()) return;
  UpdateCharge(shard, histogram, [&](CellCharge& charge) {
    charge.Report(LogPosition::Of(newest.place()), use->bytes(), use->listed_bytes());
  });
}

absl::Status ShardTable::CheckCapacity(const BookShards& book,
                                       const std::map<ShardId, uint64_t>& bytes) const {
  std::vector<uint64_t> sizes;
  for (const auto& [id, shard] : book.shards)
    sizes.push_back(shard.footprint() + GrowthOf(bytes, id));
  const std::vector<uint64_t> present = PresentBudgets();
  if (FitsInto(sizes, present) || FitsInto(sizes, peak_budgets_)) return absl::OkStatus();
  const uint64_t total = std::max(Total(present), Total(peak_budgets_));
  return DoesNotFit(
      absl::StrCat("its book could take ", FormatBytes(Total(sizes)),
                   Total(sizes) > total
                       ? ""
                       : absl::StrCat(" in shards of up to ", FormatBytes(std::ranges::max(sizes))),
                   ", and the workers hold ", FormatBytes(total), "; add workers"));
}

// Gives the new shards their first homes, as far as memory is free.
absl::Status ShardTable::CheckFit(BookShards& book, const std::map<ShardId, uint64_t>& bytes,
                                  std::map<ShardId, WorkerId>& first_homes) {
  std::map<WorkerId, WorkerTable::Entry> workers;
  for (const WorkerTable::Entry& entry : workers_.List()) workers[entry.worker->id()] = entry;
  const auto takes_shards = [](const auto& one) {
    return !one.second.draining && !one.second.away();
  };
  absl::Status shortage;
  for (const auto& [id, growth] : bytes) {
    const ShardRecord& shard = book.shards.at(id);
    auto worker = workers.find(shard.committed ? shard.worker : shard.preferred);
    if (!shard.committed &&
        (worker == workers.end() || !takes_shards(*worker) || worker->second.free() < growth)) {
      worker = std::ranges::max_element(workers, {}, [&](const auto& one) {
        return std::pair(takes_shards(one), one.second.free());
      });
      if (worker != workers.end() && !takes_shards(*worker)) worker = workers.end();
    }
    if (worker == workers.end()) {
      shortage.Update(absl::UnavailableError("the task's worker has left, or is away"));
    } else if (WorkerTable::Entry& entry = worker->second; entry.free() < growth) {
      shortage.Update(DoesNotFit(absl::StrCat(
          "it may need ", FormatBytes(growth), " on ", entry.worker->Describe(), ", which has ",
          FormatBytes(entry.free()), " free of ", FormatBytes(entry.budget()),
          "; delete a book, or add workers and drain this one")));
    } else {
      entry.used += growth;
      if (!shard.committed) first_homes[id] = worker->first;
    }
  }
  if (!durable_) return shortage;
  const auto is_resident = [](const auto& one) {
    return !one.second.committed || !one.second.lacks_memory();
  };
  // Otherwise other books can make way, or this one's shards can move.
  return shortage.ok() && std::ranges::all_of(book.shards, is_resident)
             ? shortage
             : CheckCapacity(book, bytes);
}

absl::Status ShardTable::ExplainShortage(BookShards& book, const std::map<ShardId, uint64_t>& bytes,
                                         absl::Status shortage) {
  uint64_t refundable = 0;
  map_.ForEach([&](ShardKey /*key*/, const ShardRecord& shard, const BookShards& /*book*/) {
    for (const auto& [histogram, charge] : shard.charges) refundable += charge.refundable();
  });
  if (refundable == 0) return shortage;
  std::map<ShardId, uint64_t> rest;
  for (const auto& [id, growth] : bytes) rest[id] = growth - std::min(growth, refundable);
  std::map<ShardId, WorkerId> first_homes;
  if (!CheckFit(book, rest, first_homes).ok()) return shortage;
  return absl::UnavailableError(absl::StrCat(
      "the workers have yet to report what earlier tasks needed; until then ", shortage.message()));
}

bool ShardTable::HasAmpleRoom(const BookShards& book, const std::map<ShardId, uint64_t>& bytes,
                              const WorkerTable::Entry& home) const {
  uint64_t at_home = home.used;
  uint64_t in_book = 0;
  for (const auto& [id, shard] : book.shards) {
    const uint64_t growth = GrowthOf(bytes, id);
    if (!shard.committed || shard.worker == home.worker->id())
      at_home = SaturatedSum(at_home, growth);
    in_book = SaturatedSum(in_book, SaturatedSum(shard.footprint(), growth));
  }
  // The task may have fitted only because a large shard can move to this home.
  return at_home <= home.budget() / kBudgetPerEarlyDense &&
         in_book <= Total(PresentBudgets()) / kBudgetPerEarlyDense &&
         CheckCapacity(book, bytes).ok();
}

void ShardTable::PromoteCrowdedLists(const BookShards& book, Charges& charges,
                                     std::map<ShardId, uint64_t>& bytes) {
  for (auto& [id, histogram, growth] : charges.parts) {
    const ShardRecord& shard = book.shards.at(id);
    const auto found = shard.charges.find(histogram);
    if (found == shard.charges.end() || !found->second.HasCrowdedLists(growth)) continue;
    const absl::StatusOr<WorkerTable::Entry> home = workers_.Find(shard.worker);
    if (!home.ok()) continue;
    CellCharge::Growth promoted = growth;
    promoted.max_bytes = CellCharge::Growth::kAllDense;
    const uint64_t extra = found->second.BytesAfter(promoted) - found->second.BytesAfter(growth);
    std::map<ShardId, uint64_t> raised = bytes;
    raised[id] = SaturatedSum(raised[id], extra);
    if (!HasAmpleRoom(book, raised, *home)) continue;
    growth = promoted;
    bytes = std::move(raised);
    charges.promoted.emplace_back(id, histogram);
  }
}

absl::Status ShardTable::Charge(BookNumber book, Charges& charges) {
  const absl::MutexLock lock(&mutex_);
  BookShards& own = map_.books().at(book);
  std::map<ShardId, uint64_t> bytes;
  for (const auto& [id, histogram, growth] : charges.parts) {
    const std::map<uint32_t, CellCharge>& present = own.shards.at(id).charges;
    const auto found = present.find(histogram);
    bytes[id] += found == present.end() ? CellCharge().BytesAfter(growth)
                                        : found->second.BytesAfter(growth) - found->second.bytes();
  }
  std::map<ShardId, WorkerId> first_homes;
  if (std::ranges::any_of(bytes, [&](const auto& one) {
        return one.second > 0 || !own.shards.at(one.first).committed;
      })) {
    absl::Status fits = CheckFit(own, bytes, first_homes);
    if (absl::IsResourceExhausted(fits)) return ExplainShortage(own, bytes, std::move(fits));
    BF_RETURN_IF_ERROR(fits);
  }
  PromoteCrowdedLists(own, charges, bytes);

  for (const auto& [id, histogram, growth] : charges.parts) {
    CellCharge& charge = own.shards.at(id).charges[histogram];
    if (charge.BytesAfter(growth) != charge.bytes()) own.unlogged.insert({id, histogram});
    charge.Add(growth);
  }
  // With the refunds since the last commit, the log has charges that are known to fit together.
  for (const auto& [id, histogram] : std::exchange(own.unlogged, {})) {
    const std::map<uint32_t, CellCharge>& present = own.shards.at(id).charges;
    const auto found = present.find(histogram);
    if (found != present.end()) charges.totals.push_back({id, histogram, found->second.bytes()});
  }

  own.last_use = workers_.clock().Now();
  bool replan = false;
  for (const auto& [id, growth] : bytes) {
    ShardRecord& shard = own.shards.at(id);
    const bool waited = shard.wanted && shard.lacks_memory();
    shard.bytes += growth;
    shard.committed = shard.wanted = true;
    if (first_homes.contains(id) && map_.FreeOn(first_homes[id]) >= shard.footprint()) {
      map_.Assign({book, id}, shard, first_homes[id]);
    } else if (growth > 0) {
      map_.Recharge({book, id}, shard);
    }
    settled_ = settled_ && !shard.lacks_memory();
    replan = replan || (!waited && shard.lacks_memory());
  }
  if (replan) Schedule();
  return absl::OkStatus();
}

void ShardTable::UpdateCharge(ShardKey key, uint32_t histogram,
                              absl::FunctionRef<void(CellCharge&)> change) {
  ShardRecord* shard = map_.Find(key);
  if (shard == nullptr) return;
  const auto found = shard->charges.find(histogram);
  if (found == shard->charges.end()) return;  // It has been removed.
  const uint64_t before = found->second.bytes();
  change(found->second);
  if (found->second.bytes() == before) return;
  shard->bytes -= before - found->second.bytes();
  map_.books().at(key.book).unlogged.insert({key.id, histogram});
  map_.Recharge(key, *shard);
}

void ShardTable::ConfirmCharge(BookNumber book, const Charges& charges,
                               const std::map<ShardId, LogPosition>& latest) {
  const auto is_reported = [](const Charges::Part& part) { return part.growth.is_reported; };
  if (std::ranges::none_of(charges.parts, is_reported)) return;
  const absl::MutexLock lock(&mutex_);
  for (const Charges::Part& part : charges.parts) {
    if (!is_reported(part)) continue;
    UpdateCharge({book, part.shard}, part.histogram,
                 [&](CellCharge& charge) { charge.SetPosition(latest.at(part.shard)); });
  }
}

void ShardTable::UndoCharge(BookNumber book, const Charges& charges) {
  const absl::MutexLock lock(&mutex_);
  for (const Charges::Part& part : charges.parts) {
    UpdateCharge({book, part.shard}, part.histogram,
                 [&](CellCharge& charge) { charge.Undo(part.growth); });
  }
  for (const Charges::Total& total : charges.totals) {
    map_.books().at(book).unlogged.insert({total.shard, total.histogram});
  }
}

void ShardTable::ApplyUses(ShardKey key, LogPosition applied,
                           const google::protobuf::RepeatedPtrField<worker_pb::MemoryUse>& uses) {
  for (const worker_pb::MemoryUse& use : uses) {
    UpdateCharge(key, use.histogram(), [&](CellCharge& charge) {
      charge.Report(applied, use.bytes(), use.listed_bytes());
    });
  }
}

void ShardTable::ReportUse(ShardKey shard, const worker_pb::ShardUse& use) {
  const absl::MutexLock lock(&mutex_);
  if (map_.FindAt(shard, use.home()) == nullptr) return;
  ApplyUses(shard, LogPosition::Of(use.applied()), use.uses());
}

std::map<ShardId, uint64_t> ShardTable::ChargesOf(BookNumber book, uint32_t histogram) const {
  const absl::MutexLock lock(&mutex_);
  std::map<ShardId, uint64_t> bytes;
  for (const auto& [id, shard] : map_.books().at(book).shards) {
    const auto found = shard.charges.find(histogram);
    if (found != shard.charges.end()) bytes[id] = found->second.bytes();
  }
  return bytes;
}

}  // namespace binfleet
