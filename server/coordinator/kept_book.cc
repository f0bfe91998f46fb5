#include "server/coordinator/kept_book.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/escaping.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"
#include "spdlog/spdlog.h"

namespace binfleet {

KeptBook::KeptBook(BookRef ref, BookNumber number, const std::vector<Booked>& histograms,
                   bool restoring, Roster& roster, Journal& journal)
    : ref_(std::move(ref)),
      number_(number),
      roster_(roster),
      journal_(journal),
      restoring_(restoring),
      usage_(histograms.size()) {
  for (const Booked& booked : histograms) {
    indices_[booked.name] = histograms_.size();
    histograms_.emplace_back(booked, histograms_.size(), roster,
                             affinities_[booked.layout->cells_per_block()]);
  }
}

absl::StatusOr<KeptHistogram*> KeptBook::Find(const std::string& histogram) {
  const auto found = indices_.find(histogram);
  if (found != indices_.end()) return &histograms_[found->second];
  return absl::NotFoundError(
      absl::StrCat("book '", ref_.name, "' has no histogram '", histogram, "'"));
}

v1::Book KeptBook::Describe() const {
  v1::Book book;
  *book.mutable_ref() = ToProto(ref_);
  for (const KeptHistogram& histogram : histograms_) {
    *book.add_histograms() =
        ToProto(Booking{histogram.name, histogram.layout->spec(), histogram.placement});
  }
  return book;
}

v1::BookSummary KeptBook::Summarize() const {
  const absl::MutexLock lock(&mutex_);
  v1::BookSummary summary;
  *summary.mutable_ref() = ToProto(ref_);
  summary.set_tasks(tasks_);
  summary.set_damage(std::string(CheckWhole().message()));
  for (const KeptHistogram& histogram : histograms_) {
    v1::BookSummary::Histogram& out = *summary.add_histograms();
    out.set_name(histogram.name);
    out.set_storage(static_cast<v1::Storage>(histogram.layout->storage()));
    out.set_placement(static_cast<v1::Placement>(histogram.placement));
    out.set_cells(histogram.blocks.committed_count() * histogram.layout->cells_per_block());
    for (const auto& [worker, share] : usage_[histogram.index].shares) {
      out.set_bytes(out.bytes() + share.bytes);
    }
  }
  return summary;
}

KeepWaiting KeptBook::WhileWhole(KeepWaiting wait) const {
  return [this, wait = std::move(wait)] {
    {
      const absl::MutexLock lock(&mutex_);
      BF_RETURN_IF_ERROR(health_);
    }
    return wait();
  };
}

absl::Status KeptBook::CheckWhole() const {
  BF_RETURN_IF_ERROR(health_);
  if (!restoring_) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("book '", ref_.name,
                   "' is being restored; if that was cut short, delete it and start again"));
}

absl::StatusOr<Ledger::Standing> KeptBook::StandingOf(const Opening& opening) const {
  const absl::MutexLock lock(&mutex_);
  return StandingLocked(opening);
}

absl::StatusOr<Ledger::Standing> KeptBook::StandingLocked(const Opening& opening) const {
  const bool restores = opening.restore != v1::Task::RESTORE_NONE;
  BF_RETURN_IF_ERROR(restores ? health_ : CheckWhole());
  BF_ASSIGN_OR_RETURN(const Ledger::Standing standing, ledger_.Check(opening.attempt));
  if (restores && !restoring_ && standing == Ledger::Standing::kNew) {
    return absl::FailedPreconditionError(
        absl::StrCat("book '", ref_.name, "' is not being restored"));
  }
  return standing;
}

absl::StatusOr<size_t> KeptBook::LedgerSize() const {
  const absl::MutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(CheckWhole());
  return ledger_.keys().size();
}

v1::TaskKeys KeptBook::ListKeys(size_t first, size_t last) const {
  constexpr size_t kOverhead = 32;
  const absl::MutexLock lock(&mutex_);
  v1::TaskKeys keys;
  for (size_t bytes = 0; first < last && bytes < kBatchBytes; ++first) {
    *keys.add_keys() = ToProto(ledger_.keys()[first]);
    bytes += ledger_.keys()[first].name.size() + kOverhead;
  }
  return keys;
}

absl::StatusOr<Ledger::Standing> KeptBook::Commit(const Opening& opening,
                                                  std::span<Intake* const> intakes,
                                                  std::span<const TaskKey> more_keys) {
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const Ledger::Standing standing, StandingLocked(opening));
  if (standing != Ledger::Standing::kNew) return standing;
  if (!more_keys.empty()) {
    std::vector<TaskKey> keys(more_keys.begin(), more_keys.end());
    if (opening.attempt.key) keys.push_back(*opening.attempt.key);
    BF_RETURN_IF_ERROR(ledger_.CheckAllNew(keys));
  }
  for (const Intake* intake : intakes) {
    const KeptHistogram& histogram = intake->histogram();
    const auto total = AddMagnitudes(usage_[histogram.index].magnitude, intake->magnitude());
    BF_RETURN_IF_ERROR(Annotate(total.status(), "histogram '", histogram.name, "'"));
  }
  BF_ASSIGN_OR_RETURN(const std::vector<Delivery> deliveries, Reserve(intakes));

  // Nothing fails from here on.
  const absl::Time now = absl::Now();
  for (const TaskKey& key : more_keys) ledger_.Record({key}, now);
  ledger_.Record(opening.attempt, now);
  // A task that brings others, or a part of a snapshot, is not one more that users ran.
  const bool carrier = !more_keys.empty() || opening.restore != v1::Task::RESTORE_NONE;
  tasks_ += more_keys.size() + (carrier && !opening.attempt.key ? 0 : 1);
  if (opening.restore == v1::Task::RESTORE_LAST) restoring_ = false;
  for (Intake* intake : intakes) {
    Usage& usage = usage_[intake->histogram().index];
    usage.magnitude += intake->magnitude();
    usage.weighted = usage.weighted || intake->weighted();
    intake->Commit();
  }
  Changes changes;
  for (const Delivery& delivery : deliveries) Deliver(delivery, changes);
  journal_.Append(number_, std::move(changes));
  return standing;
}

absl::StatusOr<std::vector<KeptBook::Delivery>> KeptBook::Reserve(
    std::span<Intake* const> intakes) {
  std::vector<Delivery> deliveries;
  std::map<WorkerId, uint64_t> bytes;
  for (Intake* intake : intakes) {
    const KeptHistogram& histogram = intake->histogram();
    const std::map<WorkerId, Share>& shares = usage_[histogram.index].shares;
    for (Parcel& parcel : intake->router().parcels()) {
      if (parcel.changes.empty()) continue;
      const auto share = shares.find(parcel.worker);
      std::vector<uint64_t> tiles =
          share == shares.end() ? parcel.tiles.Sorted() : parcel.tiles.Without(share->second.tiles);
      bytes[parcel.worker] += tiles.size() * histogram.layout->tile_bytes();
      deliveries.push_back({histogram.index, &parcel, std::move(tiles)});
    }
  }
  BF_RETURN_IF_ERROR(roster_.Charge(bytes));
  return deliveries;
}

void KeptBook::Deliver(const Delivery& delivery, Changes& changes) {
  Parcel& parcel = *delivery.parcel;
  const Layout& layout = *histograms_[delivery.histogram].layout;
  std::vector<wire::Change>& parts = changes[parcel.worker];
  const auto [entry, added] = usage_[delivery.histogram].shares.try_emplace(parcel.worker);
  Share& share = entry->second;
  if (added) {
    wire::Change& open = parts.emplace_back();
    open.set_histogram(delivery.histogram);
    *open.mutable_open() = ToProto(layout.spec());
  }
  if (const std::vector<uint64_t>& tiles = delivery.new_tiles; !tiles.empty()) {
    share.tiles.Merge(parcel.tiles);
    share.bytes += tiles.size() * layout.tile_bytes();
    wire::Change& reserve = parts.emplace_back();
    reserve.set_histogram(delivery.histogram);
    reserve.mutable_reserve()->mutable_tiles()->Add(tiles.begin(), tiles.end());
  }
  std::ranges::move(parcel.changes, std::back_inserter(parts));
}

absl::StatusOr<Cut> KeptBook::TakeCut(const std::set<uint32_t>& histograms) {
  const absl::MutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(CheckWhole());
  const std::vector<Roster::Entry> workers = roster_.List();
  Cut cut = {.ledger_size = ledger_.keys().size()};
  std::set<WorkerId> holders;
  for (const uint32_t index : histograms) {
    BF_ASSIGN_OR_RETURN(cut.histograms[index], CutHistogram(index, workers));
    for (const Cut::Holder& holder : cut.histograms[index].holders)
      holders.insert(holder.member->id());
  }
  for (const Roster::Entry& worker : workers) {
    if (worker.member->has_gpu() && (!worker.away() || holders.contains(worker.member->id()))) {
      cut.ranks.push_back(worker.member);
    }
  }
  cut.hold = std::make_unique<Journal::Hold>(journal_, number_);
  return cut;
}

absl::StatusOr<Cut::Histogram> KeptBook::CutHistogram(
    uint32_t histogram, const std::vector<Roster::Entry>& workers) const {
  Cut::Histogram cut;
  BF_ASSIGN_OR_RETURN(cut.blocks, histograms_[histogram].blocks.ListCommitted());
  cut.blocks.shape.weighted = usage_[histogram].weighted;
  cut.blocks.shape.magnitude = usage_[histogram].magnitude;
  for (const auto& [id, share] : usage_[histogram].shares) {
    const auto worker = std::ranges::find(
        workers, id, [](const Roster::Entry& entry) { return entry.member->id(); });
    if (worker == workers.end()) return absl::UnavailableError("a worker with cells is leaving");
    cut.holders.push_back({worker->member, share.tiles});
  }
  return cut;
}

void KeptBook::LoseWorker(const Member& member, const std::string& how) {
  const absl::MutexLock lock(&mutex_);
  for (KeptHistogram& histogram : histograms_) {
    histogram.placer.Forget(member.id());
    if (usage_[histogram.index].shares.erase(member.id()) > 0) {
      DamageLocked(absl::StrCat(member.Describe(), " ", how));
    }
  }
}

void KeptBook::Damage(const std::string& cause) {
  const absl::MutexLock lock(&mutex_);
  DamageLocked(cause);
}

void KeptBook::DamageLocked(const std::string& cause) {
  if (!health_.ok()) return;
  health_ = absl::DataLossError(
      absl::StrCat("book '", ref_.name, "' has lost cells: ", cause, "; reset or delete the book"));
  spdlog::error("book '{}' has lost cells: {}", absl::Utf8SafeCHexEscape(ref_.name), cause);
}

void KeptBook::Close(const char* how) {
  const absl::MutexLock lock(&mutex_);
  health_ = absl::FailedPreconditionError(absl::StrCat("book '", ref_.name, "' has been ", how));
  std::set<WorkerId> workers;
  for (const Usage& usage : usage_) {
    for (const auto& [worker, share] : usage.shares) workers.insert(worker);
  }
  // The drop comes first in the journal, so whoever takes the memory next finds it free.
  journal_.Drop(number_, workers);
  for (Usage& usage : usage_) {
    for (const auto& [worker, share] : usage.shares) roster_.Refund(worker, share.bytes);
    usage.shares.clear();
  }
}

}  // namespace binfleet
