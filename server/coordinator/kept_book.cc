#include "server/coordinator/kept_book.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "core/limits.h"
#include "core/status.h"
#include "proto/spec_codec.h"
#include "spdlog/spdlog.h"

namespace binfleet {

KeptBook::KeptBook(BookRef ref, BookNumber number, const std::vector<Booked>& histograms,
                   bool restoring, Roster& roster, Journal& journal)
    : ref_(std::move(ref)),
      number_(number),
      journal_(journal),
      restoring_(restoring),
      totals_(histograms.size()),
      shares_(number, histograms.size(), roster, journal) {
  for (const Booked& booked : histograms) {
    indices_[booked.name] = histograms_.size();
    histograms_.emplace_back(booked, histograms_.size(), roster,
                             affinities_[booked.layout->cells_per_block()]);
  }
}

absl::Status KeptBook::Restore(const disk::Commit& commit) {
  const absl::MutexLock lock(&mutex_);
  for (const disk::Commit::Histogram& part : commit.histograms()) {
    if (part.index() >= histograms_.size()) return Invalid("no histogram ", part.index());
    KeptHistogram& histogram = histograms_[part.index()];
    for (const disk::Commit::Block& block : part.blocks()) {
      BF_ASSIGN_OR_RETURN(BlockLabels labels, FromProto(block.labels(), *histogram.layout));
      if (block.number() >= std::min(kMaxBlocks, histogram.layout->max_blocks())) {
        return Invalid("no block ", block.number());
      }
      histogram.blocks.Restore(block.number(), std::move(labels));
    }
    for (const disk::Commit::Share& share : part.shares()) shares_.Restore(histogram, share);
  }
  return Note(commit);
}

void KeptBook::Restore(const Progress& progress) {
  const absl::MutexLock lock(&mutex_);
  shares_.Restore(progress);
}

absl::StatusOr<KeptHistogram*> KeptBook::Find(const std::string& histogram) {
  const auto found = indices_.find(histogram);
  if (found != indices_.end()) return &histograms_[found->second];
  return absl::NotFoundError(
      absl::StrCat("book '", ref_.name, "' has no histogram '", histogram, "'"));
}

v1::Book KeptBook::Describe(const BookRef& ref, const std::vector<Booked>& histograms) {
  v1::Book book;
  *book.mutable_ref() = ToProto(ref);
  for (const Booked& histogram : histograms) {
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
  summary.set_damage(std::string(CheckUsable().message()));
  for (const KeptHistogram& histogram : histograms_) {
    v1::BookSummary::Histogram& out = *summary.add_histograms();
    out.set_name(histogram.name);
    out.set_storage(static_cast<v1::Storage>(histogram.layout->storage()));
    out.set_placement(static_cast<v1::Placement>(histogram.placement));
    out.set_cells(histogram.blocks.committed_count() * histogram.layout->cells_per_block());
    for (const auto& [worker, share] : shares_.Of(histogram.index)) {
      out.set_bytes(out.bytes() + share.bytes);
    }
  }
  return summary;
}

absl::Status KeptBook::health() const {
  const absl::MutexLock lock(&mutex_);
  return health_;
}

KeepWaiting KeptBook::WhileWhole(KeepWaiting wait) const {
  return [this, wait = std::move(wait)] {
    BF_RETURN_IF_ERROR(health());
    return wait();
  };
}

absl::Status KeptBook::CheckUsable() const {
  BF_RETURN_IF_ERROR(health_);
  if (!restoring_) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("book '", ref_.name,
                   "' is being restored; if that was cut short, delete it and start again"));
}

absl::StatusOr<KeyStatus> KeptBook::Check(const TaskHeader& header) const {
  absl::ReleasableMutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const KeyStatus status, CheckLocked(header));
  lock.Release();
  if (status != KeyStatus::kNew) BF_RETURN_IF_ERROR(journal_.Sync());
  return status;
}

absl::StatusOr<KeyStatus> KeptBook::CheckLocked(const TaskHeader& header) const {
  const bool restores = header.restore != v1::Task::RESTORE_NONE;
  BF_RETURN_IF_ERROR(restores ? health_ : CheckUsable());
  BF_ASSIGN_OR_RETURN(const KeyStatus status, ledger_.Check(header));
  if (restores && !restoring_ && status == KeyStatus::kNew) {
    return absl::FailedPreconditionError(
        absl::StrCat("book '", ref_.name, "' is not being restored"));
  }
  return status;
}

absl::StatusOr<bool> KeptBook::MaySkip(const Attempt& attempt,
                                       std::span<const std::string> histograms) const {
  absl::ReleasableMutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(CheckUsable());
  BF_ASSIGN_OR_RETURN(const bool counted, ledger_.MaySkip(attempt, histograms));
  lock.Release();
  if (counted) BF_RETURN_IF_ERROR(journal_.Sync());
  return counted;
}

absl::StatusOr<size_t> KeptBook::LedgerSize() const {
  absl::ReleasableMutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(CheckUsable());
  const size_t size = ledger_.size();
  lock.Release();
  BF_RETURN_IF_ERROR(journal_.Sync());
  return size;
}

v1::TaskKeys KeptBook::ListLedger(BookLedger::Cursor& cursor) const {
  const absl::MutexLock lock(&mutex_);
  return ledger_.ListNext(cursor);
}

void KeptBook::Frame(Router& router) const {
  for (Parcel& parcel : router.parcels()) parcel.frames = journal_.Frames(parcel.changes);
}

// The lock is not held while the disk works, so that many tasks share one sync.
absl::StatusOr<KeyStatus> KeptBook::Commit(const TaskHeader& header, std::vector<Intake*> intakes,
                                           std::span<const LedgerEntry> carried) {
  std::vector<HistogramDigest> digests;
  for (Intake* intake : intakes) {
    Frame(intake->router());
    if (auto digest = intake->Digest()) digests.push_back(*std::move(digest));
  }
  std::ranges::sort(digests, {}, [](const HistogramDigest& digest) -> const std::string& {
    return digest.filled->name;
  });
  BF_ASSIGN_OR_RETURN(const KeyStatus status, Count(header, std::move(intakes), digests, carried));
  BF_RETURN_IF_ERROR(journal_.Sync());
  return status;
}

absl::StatusOr<KeyStatus> KeptBook::Count(const TaskHeader& header, std::vector<Intake*> intakes,
                                          std::span<const HistogramDigest> digests,
                                          std::span<const LedgerEntry> carried) {
  disk::Entry entry;
  disk::Commit& commit = *entry.mutable_commit();
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const KeyStatus by_header, CheckLocked(header));
  if (by_header != KeyStatus::kNew) return by_header;
  BF_ASSIGN_OR_RETURN(const BookLedger::Decision decision,
                      ledger_.Prepare(header, digests, carried, commit));
  if (decision.status != KeyStatus::kNew) {
    if (commit.confirmed().empty()) return decision.status;
    intakes.clear();
  } else if (decision.histograms) {
    std::erase_if(intakes, [&](const Intake* intake) {
      return !std::ranges::binary_search(*decision.histograms, intake->histogram().name);
    });
  }
  commit.set_restored(header.restore == v1::Task::RESTORE_LAST);
  std::vector<Router*> routers;
  for (Intake* intake : intakes) {
    BF_RETURN_IF_ERROR(AddToCommit(*intake, commit));
    routers.push_back(&intake->router());
  }
  BF_RETURN_IF_ERROR(shares_.Deliver(entry, routers));

  // Nothing fails from here on.
  BF_RETURN_IF_ERROR(Note(commit));
  for (Intake* intake : intakes) intake->Commit();
  return decision.status;
}

absl::Status KeptBook::AddToCommit(const Intake& intake, disk::Commit& commit) const {
  const KeptHistogram& histogram = intake.histogram();
  const Totals& before = totals_[histogram.index];
  const auto magnitude = AddMagnitudes(before.magnitude, intake.magnitude());
  BF_RETURN_IF_ERROR(Annotate(magnitude.status(), "histogram '", histogram.name, "'"));
  disk::Commit::Histogram part;
  if (const Totals after = {*magnitude, before.weighted || intake.weighted()}; after != before) {
    part.mutable_totals()->set_magnitude(after.magnitude);
    part.mutable_totals()->set_weighted(after.weighted);
  }
  for (const auto& [number, labels] : histogram.blocks.ListNew(intake.blocks())) {
    disk::Commit::Block& block = *part.add_blocks();
    block.set_number(number);
    *block.mutable_labels() = ToProto(labels);
  }
  if (part.has_totals() || !part.blocks().empty()) {
    part.set_index(histogram.index);
    *commit.add_histograms() = std::move(part);
  }
  return absl::OkStatus();
}

absl::Status KeptBook::Note(const disk::Commit& commit) {
  BF_RETURN_IF_ERROR(ledger_.Apply(commit));
  restoring_ = restoring_ && !commit.restored();
  for (const disk::Commit::Histogram& part : commit.histograms()) {
    if (!part.has_totals()) continue;
    totals_[part.index()] = {part.totals().magnitude(), part.totals().weighted()};
  }
  return absl::OkStatus();
}

Cut KeptBook::Hold() {
  return {.hold = std::make_unique<Journal::Hold>(journal_, number_),
          .latest = shares_.latest(),
          .ledger_size = ledger_.size()};
}

absl::StatusOr<Cut> KeptBook::TakeCut(const std::set<uint32_t>& histograms) {
  absl::ReleasableMutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(CheckUsable());
  Cut cut = Hold();
  for (const uint32_t index : histograms) {
    Cut::Histogram& histogram = cut.histograms[index];
    BF_ASSIGN_OR_RETURN(histogram.blocks, histograms_[index].blocks.ListCommitted());
    histogram.blocks.shape.weighted = totals_[index].weighted;
    histogram.blocks.shape.magnitude = totals_[index].magnitude;
    for (const auto& [worker, share] : shares_.Of(index)) {
      histogram.holders.push_back({worker, share.tiles});
    }
  }
  lock.Release();
  BF_RETURN_IF_ERROR(journal_.Sync());
  return cut;
}

void KeptBook::Vacate(WorkerId worker) {
  for (KeptHistogram& histogram : histograms_) histogram.placer.Forget(worker);
}

std::map<uint32_t, TileSet> KeptBook::TilesOn(WorkerId worker) const {
  const absl::MutexLock lock(&mutex_);
  std::map<uint32_t, TileSet> tiles;
  for (uint32_t index = 0; health_.ok() && index < histograms_.size(); ++index) {
    const auto share = shares_.Of(index).find(worker);
    if (share != shares_.Of(index).end()) tiles[index] = share->second.tiles;
  }
  return tiles;
}

absl::StatusOr<Cut> KeptBook::HoldCells() {
  const absl::MutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(health_);
  return Hold();
}

absl::Status KeptBook::Move(Router& router, WorkerId from, wire::Change change) {
  Frame(router);
  change.set_histogram(router.histogram().index);
  absl::ReleasableMutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(health_);
  BF_RETURN_IF_ERROR(shares_.Move(router, from, std::move(change)));
  router.Commit();
  lock.Release();
  return journal_.Sync();
}

void KeptBook::RefundClosed(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  shares_.RefundClosed(worker);
}

KeptBook::Loss KeptBook::LoseWorker(WorkerId worker, const std::string& cause) {
  Vacate(worker);
  const absl::MutexLock lock(&mutex_);
  if (!shares_.Forget(worker)) return Loss::kNone;
  if (!health_.ok()) return Loss::kFurther;
  DamageLocked(cause);
  return Loss::kFirst;
}

void KeptBook::Damage(const std::string& cause) {
  const absl::MutexLock lock(&mutex_);
  DamageLocked(cause);
}

void KeptBook::DamageLocked(const std::string& cause) {
  if (!health_.ok()) return;
  health_ = absl::DataLossError(
      absl::StrCat("book '", ref_.name, "' has lost cells: ", cause, "; reset or delete the book"));
  journal_.Forget(number_);
  spdlog::error("book '{}' has lost cells: {}", absl::Utf8SafeCHexEscape(ref_.name), cause);
}

absl::StatusOr<uint64_t> KeptBook::Close(disk::Entry entry, const char* how) {
  entry.set_removed(number_);
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const uint64_t position, shares_.Drop(std::move(entry)));
  health_ = absl::FailedPreconditionError(absl::StrCat("book '", ref_.name, "' has been ", how));
  return position;
}

}  // namespace binfleet
