#include "server/coordinator/books/book_state.h"

#include <set>
#include <utility>

#include "absl/strings/escaping.h"
#include "core/status.h"
#include "spdlog/spdlog.h"

namespace binfleet {

BookState::BookState(BookRef ref, BookNumber number,
                     const std::vector<ValidatedBooking>& histograms, bool restoring,
                     WorkerTable& workers, Sequencer& sequencer)
    : ref_(std::move(ref)),
      number_(number),
      workers_(workers),
      sequencer_(sequencer),
      committed_{.restoring = restoring,
                 .totals = std::vector<Totals>(histograms.size()),
                 .tiles = TileOwnership(histograms.size())} {
  for (const ValidatedBooking& booking : histograms) {
    indices_[booking.name] = histograms_.size();
    histograms_.emplace_back(booking, histograms_.size(), workers,
                             colocations_[booking.layout->cells_per_block()]);
  }
}

absl::Status BookState::Locked::CheckUsable() const {
  BF_RETURN_IF_ERROR((*this)->health);
  if (!(*this)->restoring) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("book '", book_.ref().name,
                   "' is being restored; if that was cut short, delete it and start again"));
}

absl::StatusOr<HistogramState*> BookState::Find(const std::string& histogram) {
  const auto found = indices_.find(histogram);
  if (found != indices_.end()) return &histograms_[found->second];
  return absl::NotFoundError(
      absl::StrCat("book '", ref_.name, "' has no histogram '", histogram, "'"));
}

CancelCheck BookState::WhileHealthy(CancelCheck check) const {
  return [this, check = std::move(check)] {
    BF_RETURN_IF_ERROR(health());
    return check();
  };
}

void BookState::UnassignWorker(WorkerId worker) {
  for (HistogramState& histogram : histograms_) histogram.ranges.UnassignWorker(worker);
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
  spdlog::error("book '{}' has lost cells: {}", absl::Utf8SafeCHexEscape(ref_.name), cause);
}

absl::StatusOr<uint64_t> BookState::Close(stored_pb::Entry entry, const char* how) {
  entry.set_removed(number_);
  const Locked state(*this);
  std::set<WorkerId> workers;
  for (const auto& [worker, position] : state->tiles.latest()) workers.insert(worker);
  // The drop is queued before the refund, so whoever takes the memory next finds it free.
  BF_ASSIGN_OR_RETURN(const uint64_t position, sequencer_.AppendRemoval(std::move(entry), workers));
  for (const auto& [worker, bytes] : state->tiles.Clear()) workers_.Refund(worker, bytes);
  state->health =
      absl::FailedPreconditionError(absl::StrCat("book '", ref_.name, "' has been ", how));
  return position;
}

}  // namespace binfleet
