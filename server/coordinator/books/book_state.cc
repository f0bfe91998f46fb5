#include "server/coordinator/books/book_state.h"

#include <functional>
#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "core/status.h"
#include "spdlog/spdlog.h"

namespace binfleet {

BookState::BookState(BookRef ref, BookNumber number,
                     const std::vector<ValidatedBooking>& histograms, bool restoring,
                     WorkerTable& workers, Sequencer& sequencer)
    : ref_(std::move(ref)), number_(number), workers_(workers), sequencer_(sequencer) {
  const Locked state(*this);
  state->restoring = restoring;
  state->SetSchema(std::make_shared<const BookSchema>(
                       ref_.name, histograms, std::bind_front(&BookState::MakeHistogram, this)),
                   /*position=*/0);
  state->ledger.SetFirstHistograms(state->schema->booked());
}

HistogramPtr BookState::MakeHistogram(const ValidatedBooking& booking, uint32_t index) {
  return std::make_shared<HistogramState>(booking, index, workers_,
                                          colocations_[booking.layout->cells_per_block()]);
}

void BookState::Committed::SetSchema(SchemaPtr next, uint64_t position) {
  schema = std::move(next);
  schema_position = position;
  totals.resize(schema->index_count());
  tiles.Resize(schema->index_count());
}

absl::StatusOr<SchemaPtr> BookState::SchemaAfter(const Locked& state, const BookEdit& edit) {
  BF_ASSIGN_OR_RETURN(BookSchema next,
                      state->schema->After(edit, std::bind_front(&BookState::MakeHistogram, this)));
  return std::make_shared<const BookSchema>(std::move(next));
}

absl::Status BookState::SyncEdits() const {
  const uint64_t position = Locked(*this)->schema_position;
  return sequencer_.log().synced() >= position ? absl::OkStatus() : sequencer_.Sync();
}

absl::Status BookState::Locked::CheckUsable() const {
  BF_RETURN_IF_ERROR((*this)->health);
  if (!(*this)->restoring) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("book '", book_.ref().name,
                   "' is being restored; if that was cut short, delete it and start again"));
}

CancelCheck BookState::WhileHealthy(CancelCheck check) const {
  return [this, check = std::move(check)] {
    BF_RETURN_IF_ERROR(health());
    return check();
  };
}

void BookState::UnassignWorker(WorkerId worker) {
  const SchemaPtr present = schema();
  for (const HistogramPtr& one : present->histograms()) one->ranges.UnassignWorker(worker);
}

BookState::Loss BookState::LoseWorker(WorkerId worker, const std::string& cause) {
  UnassignWorker(worker);
  const Locked state(*this);
  if (!state->tiles.RemoveWorker(worker)) return Loss::kNone;
  if (!state->health.ok()) return Loss::kFurther;
  Damage(state, cause);
  return Loss::kFirst;
}

void BookState::Damage(const Locked& state, const std::string& cause) {
  if (!state->health.ok()) return;
  state->health = absl::DataLossError(
      absl::StrCat("book '", ref_.name, "' has lost cells: ", cause, "; reset or delete the book"));
  sequencer_.queues().ForgetBook(number_);
  // The changes that would free this memory will never arrive.
  for (const WorkerTable::PendingRefund& refund : workers_.TakePendingRefunds(number_)) {
    state->tiles.AddClosedBytes(refund.worker, refund.bytes);
  }
  spdlog::error("book '{}' has lost cells: {}", absl::Utf8SafeCHexEscape(ref_.name), cause);
}

absl::StatusOr<uint64_t> BookState::Close(const Locked& state, stored_pb::Entry entry,
                                          const char* how) {
  entry.set_removed(number_);
  std::set<WorkerId> workers;
  for (const auto& [worker, position] : state->tiles.latest()) workers.insert(worker);
  // The drop is queued before the refund, so whoever takes the memory next finds it free.
  BF_ASSIGN_OR_RETURN(const uint64_t position, sequencer_.AppendRemoval(std::move(entry), workers));
  for (const auto& [worker, bytes] : state->tiles.Clear()) workers_.Refund(worker, bytes);
  for (const WorkerTable::PendingRefund& refund : workers_.TakePendingRefunds(number_)) {
    workers_.Refund(refund.worker, refund.bytes);
  }
  state->health =
      absl::FailedPreconditionError(absl::StrCat("book '", ref_.name, "' has been ", how));
  return position;
}

}  // namespace binfleet
