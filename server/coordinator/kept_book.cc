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
                   Roster& roster, Journal& journal)
    : ref_(std::move(ref)),
      number_(number),
      roster_(roster),
      journal_(journal),
      usage_(histograms.size()) {
  for (const Booked& booked : histograms) {
    indices_[booked.name] = histograms_.size();
    histograms_.emplace_back(booked, histograms_.size(), roster);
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
  summary.set_tasks(ledger_.tasks());
  if (absl::IsDataLoss(health_)) summary.set_damage(std::string(health_.message()));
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

absl::Status KeptBook::Check() const {
  const absl::MutexLock lock(&mutex_);
  return health_;
}

absl::StatusOr<Ledger::Standing> KeptBook::StandingOf(const Attempt& attempt) const {
  const absl::MutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(health_);
  return ledger_.Check(attempt);
}

absl::StatusOr<size_t> KeptBook::LedgerSize() const {
  const absl::MutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(health_);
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

absl::StatusOr<Ledger::Standing> KeptBook::Commit(const Attempt& attempt,
                                                  std::span<Intake* const> intakes) {
  const absl::MutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(health_);
  BF_ASSIGN_OR_RETURN(const Ledger::Standing standing, ledger_.Check(attempt));
  if (standing != Ledger::Standing::kNew) return standing;
  for (const Intake* intake : intakes) {
    const KeptHistogram& histogram = intake->histogram();
    const auto total = AddMagnitudes(usage_[histogram.index].magnitude, intake->magnitude());
    BF_RETURN_IF_ERROR(Annotate(total.status(), "histogram '", histogram.name, "'"));
  }
  BF_ASSIGN_OR_RETURN(const std::vector<Delivery> deliveries, Reserve(intakes));

  // Nothing fails from here on.
  ledger_.Record(attempt, absl::Now());
  for (Intake* intake : intakes) {
    usage_[intake->histogram().index].magnitude += intake->magnitude();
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
  Share& share = Open(delivery.histogram, parcel.worker, changes);
  std::vector<wire::Change>& parts = changes[parcel.worker];
  if (const std::vector<uint64_t>& tiles = delivery.new_tiles; !tiles.empty()) {
    share.tiles.Merge(parcel.tiles);
    share.bytes += tiles.size() * histograms_[delivery.histogram].layout->tile_bytes();
    wire::Change& reserve = parts.emplace_back();
    reserve.set_histogram(delivery.histogram);
    reserve.mutable_reserve()->mutable_tiles()->Add(tiles.begin(), tiles.end());
  }
  std::ranges::move(parcel.changes, std::back_inserter(parts));
}

KeptBook::Share& KeptBook::Open(uint32_t histogram, WorkerId worker, Changes& changes) {
  const auto [share, added] = usage_[histogram].shares.try_emplace(worker);
  if (added) {
    wire::Change& open = changes[worker].emplace_back();
    open.set_histogram(histogram);
    *open.mutable_open() = ToProto(histograms_[histogram].layout->spec());
  }
  return share->second;
}

absl::StatusOr<Cut> KeptBook::TakeCut(const std::set<uint32_t>& histograms) {
  const absl::MutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(health_);
  const std::vector<Roster::Entry> workers = roster_.List();
  Cut cut = {.ledger_size = ledger_.keys().size()};
  for (const uint32_t index : histograms) {
    BF_ASSIGN_OR_RETURN(cut.histograms[index].blocks, histograms_[index].blocks.ListCommitted());
    BF_RETURN_IF_ERROR(FindHolders(index, workers, cut.histograms[index]));
  }
  // A rank with no tiles still has to bring its zeros to the all-reduce.
  Changes changes;
  for (const auto& [index, histogram] : cut.histograms) {
    for (const MemberPtr& rank : histogram.ranks) Open(index, rank->id(), changes);
  }
  journal_.Append(number_, std::move(changes));
  cut.hold = std::make_unique<Journal::Hold>(journal_, number_);
  return cut;
}

absl::Status KeptBook::FindHolders(uint32_t histogram, const std::vector<Roster::Entry>& workers,
                                   Cut::Histogram& cut) const {
  const std::map<WorkerId, Share>& shares = usage_[histogram].shares;
  bool on_gpu = false;
  for (const Roster::Entry& worker : workers) {
    const auto share = shares.find(worker.member->id());
    const bool holds = share != shares.end() && !share->second.tiles.empty();
    if (holds) cut.holders.push_back({worker.member, share->second.tiles});
    if (!worker.member->has_gpu()) continue;
    // All GPU workers are ranks, so that one communicator serves every histogram.
    if (holds || !worker.away()) cut.ranks.push_back(worker.member);
    on_gpu = on_gpu || holds;
  }
  if (!on_gpu || cut.ranks.size() < 2 || IsMean(histograms_[histogram].layout->storage())) {
    cut.ranks.clear();
  }
  const auto has_tiles = [](const auto& share) { return !share.second.tiles.empty(); };
  if (std::ssize(cut.holders) != std::ranges::count_if(shares, has_tiles)) {
    return absl::UnavailableError("a worker that holds cells of the book is leaving");
  }
  return absl::OkStatus();
}

void KeptBook::LoseWorker(const Member& member, const std::string& how) {
  const absl::MutexLock lock(&mutex_);
  for (KeptHistogram& histogram : histograms_) {
    histogram.placer.Forget(member.id());
    const auto share = usage_[histogram.index].shares.extract(member.id());
    if (!share.empty() && !share.mapped().tiles.empty()) {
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
