#include "server/coordinator/books/book_state.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "core/limits.h"
#include "core/status.h"
#include "proto/spec_codec.h"
#include "spdlog/spdlog.h"

namespace binfleet {

BookState::BookState(BookRef ref, BookNumber number,
                     const std::vector<ValidatedBooking>& histograms, bool restoring,
                     WorkerTable& workers, Journal& journal)
    : ref_(std::move(ref)),
      number_(number),
      journal_(journal),
      restoring_(restoring),
      totals_(histograms.size()),
      shares_(number, histograms.size(), workers, journal) {
  for (const ValidatedBooking& booked : histograms) {
    indices_[booked.name] = histograms_.size();
    histograms_.emplace_back(booked, histograms_.size(), workers,
                             affinities_[booked.layout->cells_per_block()]);
  }
}

absl::Status BookState::Restore(const stored_pb::Commit& commit) {
  const absl::MutexLock lock(&mutex_);
  for (const stored_pb::Commit::Histogram& part : commit.histograms()) {
    if (part.index() >= histograms_.size()) return Invalid("no histogram ", part.index());
    HistogramState& histogram = histograms_[part.index()];
    for (const stored_pb::Commit::Block& block : part.blocks()) {
      BF_ASSIGN_OR_RETURN(BlockLabels labels, FromProto(block.labels(), *histogram.layout));
      if (block.number() >= std::min(kMaxBlocks, histogram.layout->max_blocks())) {
        return Invalid("no block ", block.number());
      }
      histogram.blocks.Restore(block.number(), std::move(labels));
    }
    for (const stored_pb::Commit::Share& share : part.shares()) shares_.Restore(histogram, share);
  }
  return Note(commit);
}

void BookState::Restore(const Progress& progress) {
  const absl::MutexLock lock(&mutex_);
  shares_.Restore(progress);
}

absl::StatusOr<HistogramState*> BookState::Find(const std::string& histogram) {
  const auto found = indices_.find(histogram);
  if (found != indices_.end()) return &histograms_[found->second];
  return absl::NotFoundError(
      absl::StrCat("book '", ref_.name, "' has no histogram '", histogram, "'"));
}

v1::Book BookState::Describe(const BookRef& ref, const std::vector<ValidatedBooking>& histograms) {
  v1::Book book;
  *book.mutable_ref() = ToProto(ref);
  for (const ValidatedBooking& histogram : histograms) {
    *book.add_histograms() =
        ToProto(Booking{histogram.name, histogram.layout->spec(), histogram.placement});
  }
  return book;
}

v1::BookSummary BookState::Summarize() const {
  const absl::MutexLock lock(&mutex_);
  v1::BookSummary summary;
  *summary.mutable_ref() = ToProto(ref_);
  summary.set_tasks(ledger_.tasks());
  summary.set_damage(std::string(CheckUsable().message()));
  for (const HistogramState& histogram : histograms_) {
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

absl::Status BookState::health() const {
  const absl::MutexLock lock(&mutex_);
  return health_;
}

CancelCheck BookState::WhileWhole(CancelCheck wait) const {
  return [this, wait = std::move(wait)] {
    BF_RETURN_IF_ERROR(health());
    return wait();
  };
}

absl::Status BookState::CheckUsable() const {
  BF_RETURN_IF_ERROR(health_);
  if (!restoring_) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("book '", ref_.name,
                   "' is being restored; if that was cut short, delete it and start again"));
}

absl::StatusOr<KeyStatus> BookState::Check(const TaskHeader& header) const {
  absl::ReleasableMutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const KeyStatus status, CheckLocked(header));
  lock.Release();
  if (status != KeyStatus::kNew) BF_RETURN_IF_ERROR(journal_.Sync());
  return status;
}

absl::StatusOr<KeyStatus> BookState::CheckLocked(const TaskHeader& header) const {
  const bool restores = header.restore != v1::Task::RESTORE_NONE;
  BF_RETURN_IF_ERROR(restores ? health_ : CheckUsable());
  BF_ASSIGN_OR_RETURN(const KeyStatus status, ledger_.Check(header));
  if (restores && !restoring_ && status == KeyStatus::kNew) {
    return absl::FailedPreconditionError(
        absl::StrCat("book '", ref_.name, "' is not being restored"));
  }
  return status;
}

absl::StatusOr<bool> BookState::MaySkip(const Attempt& attempt,
                                        std::span<const std::string> histograms) const {
  absl::ReleasableMutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(CheckUsable());
  BF_ASSIGN_OR_RETURN(const bool counted, ledger_.MaySkip(attempt, histograms));
  lock.Release();
  if (counted) BF_RETURN_IF_ERROR(journal_.Sync());
  return counted;
}

absl::StatusOr<size_t> BookState::LedgerSize() const {
  absl::ReleasableMutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(CheckUsable());
  const size_t size = ledger_.size();
  lock.Release();
  BF_RETURN_IF_ERROR(journal_.Sync());
  return size;
}

v1::TaskKeys BookState::ListLedger(BookLedger::Cursor& cursor) const {
  const absl::MutexLock lock(&mutex_);
  return ledger_.ListNext(cursor);
}

void BookState::Frame(BatchRouter& router) const {
  for (WorkerPayload& payload : router.payloads())
    payload.frames = journal_.Frames(payload.changes);
}

// The lock is not held while the disk works, so that many tasks share one sync.
absl::StatusOr<KeyStatus> BookState::Commit(const TaskHeader& header,
                                            std::vector<BatchValidator*> intakes,
                                            std::span<const LedgerEntry> carried) {
  std::vector<HistogramDigest> digests;
  for (BatchValidator* intake : intakes) {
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

absl::StatusOr<KeyStatus> BookState::Count(const TaskHeader& header,
                                           std::vector<BatchValidator*> intakes,
                                           std::span<const HistogramDigest> digests,
                                           std::span<const LedgerEntry> carried) {
  stored_pb::Entry entry;
  stored_pb::Commit& commit = *entry.mutable_commit();
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const KeyStatus by_header, CheckLocked(header));
  if (by_header != KeyStatus::kNew) return by_header;
  BF_ASSIGN_OR_RETURN(const BookLedger::Decision decision,
                      ledger_.Prepare(header, digests, carried, commit));
  if (decision.status != KeyStatus::kNew) {
    if (commit.confirmed().empty()) return decision.status;
    intakes.clear();
  } else if (decision.histograms) {
    std::erase_if(intakes, [&](const BatchValidator* intake) {
      return !std::ranges::binary_search(*decision.histograms, intake->histogram().name);
    });
  }
  commit.set_restored(header.restore == v1::Task::RESTORE_LAST);
  std::vector<BatchRouter*> routers;
  for (BatchValidator* intake : intakes) {
    BF_RETURN_IF_ERROR(AddToCommit(*intake, commit));
    routers.push_back(&intake->router());
  }
  BF_RETURN_IF_ERROR(shares_.Deliver(entry, routers));

  // Nothing fails from here on.
  BF_RETURN_IF_ERROR(Note(commit));
  for (BatchValidator* intake : intakes) intake->Commit();
  return decision.status;
}

absl::Status BookState::AddToCommit(const BatchValidator& intake, stored_pb::Commit& commit) const {
  const HistogramState& histogram = intake.histogram();
  const Totals& before = totals_[histogram.index];
  const auto magnitude = AddMagnitudes(before.magnitude, intake.magnitude());
  BF_RETURN_IF_ERROR(Annotate(magnitude.status(), "histogram '", histogram.name, "'"));
  stored_pb::Commit::Histogram part;
  if (const Totals after = {*magnitude, before.weighted || intake.weighted()}; after != before) {
    part.mutable_totals()->set_magnitude(after.magnitude);
    part.mutable_totals()->set_weighted(after.weighted);
  }
  for (const auto& [number, labels] : histogram.blocks.ListNew(intake.blocks())) {
    stored_pb::Commit::Block& block = *part.add_blocks();
    block.set_number(number);
    *block.mutable_labels() = ToProto(labels);
  }
  if (part.has_totals() || !part.blocks().empty()) {
    part.set_index(histogram.index);
    *commit.add_histograms() = std::move(part);
  }
  return absl::OkStatus();
}

absl::Status BookState::Note(const stored_pb::Commit& commit) {
  BF_RETURN_IF_ERROR(ledger_.Apply(commit));
  restoring_ = restoring_ && !commit.restored();
  for (const stored_pb::Commit::Histogram& part : commit.histograms()) {
    if (!part.has_totals()) continue;
    totals_[part.index()] = {part.totals().magnitude(), part.totals().weighted()};
  }
  return absl::OkStatus();
}

Cut BookState::Hold() {
  return {.hold = std::make_unique<ReadPin>(journal_, number_),
          .latest = shares_.latest(),
          .ledger_size = ledger_.size()};
}

absl::StatusOr<Cut> BookState::TakeCut(const std::set<uint32_t>& histograms) {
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

void BookState::Vacate(WorkerId worker) {
  for (HistogramState& histogram : histograms_) histogram.ranges.Forget(worker);
}

std::map<uint32_t, TileSet> BookState::TilesOn(WorkerId worker) const {
  const absl::MutexLock lock(&mutex_);
  std::map<uint32_t, TileSet> tiles;
  for (uint32_t index = 0; health_.ok() && index < histograms_.size(); ++index) {
    const auto share = shares_.Of(index).find(worker);
    if (share != shares_.Of(index).end()) tiles[index] = share->second.tiles;
  }
  return tiles;
}

absl::StatusOr<Cut> BookState::HoldCells() {
  const absl::MutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(health_);
  return Hold();
}

absl::Status BookState::Move(BatchRouter& router, WorkerId from, worker_pb::Change change) {
  Frame(router);
  change.set_histogram(router.histogram().index);
  absl::ReleasableMutexLock lock(&mutex_);
  BF_RETURN_IF_ERROR(health_);
  BF_RETURN_IF_ERROR(shares_.Move(router, from, std::move(change)));
  router.Commit();
  lock.Release();
  return journal_.Sync();
}

void BookState::RefundClosed(WorkerId worker) {
  const absl::MutexLock lock(&mutex_);
  shares_.RefundClosed(worker);
}

BookState::Loss BookState::LoseWorker(WorkerId worker, const std::string& cause) {
  Vacate(worker);
  const absl::MutexLock lock(&mutex_);
  if (!shares_.Forget(worker)) return Loss::kNone;
  if (!health_.ok()) return Loss::kFurther;
  DamageLocked(cause);
  return Loss::kFirst;
}

void BookState::Damage(const std::string& cause) {
  const absl::MutexLock lock(&mutex_);
  DamageLocked(cause);
}

void BookState::DamageLocked(const std::string& cause) {
  if (!health_.ok()) return;
  health_ = absl::DataLossError(
      absl::StrCat("book '", ref_.name, "' has lost cells: ", cause, "; reset or delete the book"));
  journal_.Forget(number_);
  spdlog::error("book '{}' has lost cells: {}", absl::Utf8SafeCHexEscape(ref_.name), cause);
}

absl::StatusOr<uint64_t> BookState::Close(stored_pb::Entry entry, const char* how) {
  entry.set_removed(number_);
  const absl::MutexLock lock(&mutex_);
  BF_ASSIGN_OR_RETURN(const uint64_t position, shares_.Drop(std::move(entry)));
  health_ = absl::FailedPreconditionError(absl::StrCat("book '", ref_.name, "' has been ", how));
  return position;
}

}  // namespace binfleet
