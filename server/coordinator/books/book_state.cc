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
                     ShardTable& shards)
    : ref_(std::move(ref)), number_(number), chooser_(number, shards) {
  const Locked state(*this);
  state->restoring = restoring;
  state->SetSchema(std::make_shared<const BookSchema>(
                       ref_.name, histograms, std::bind_front(&BookState::MakeHistogram, this)),
                   /*position=*/0);
  state->ledger.SetFirstHistograms(state->schema->booked());
}

HistogramPtr BookState::MakeHistogram(const ValidatedBooking& booking, uint32_t index) {
  return std::make_shared<HistogramState>(booking, index, chooser_,
                                          colocations_[booking.layout->cells_per_block()]);
}

void BookState::Committed::SetSchema(SchemaPtr next, uint64_t position) {
  schema = std::move(next);
  schema_position = position;
  totals.resize(schema->index_count());
  ranges.Resize(schema->index_count());
}

absl::StatusOr<SchemaPtr> BookState::SchemaAfter(const Locked& state, const BookEdit& edit) {
  BF_ASSIGN_OR_RETURN(BookSchema next,
                      state->schema->After(edit, std::bind_front(&BookState::MakeHistogram, this)));
  return std::make_shared<const BookSchema>(std::move(next));
}

absl::Status BookState::SyncEdits() const {
  const uint64_t position = Locked(*this)->schema_position;
  return sequencer().log().synced() >= position ? absl::OkStatus() : sequencer().Sync();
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

bool BookState::Damage(const std::string& cause) {
  const Locked state(*this);
  if (!state->health.ok()) return false;
  state->health = absl::DataLossError(
      absl::StrCat("book '", ref_.name, "' has lost cells: ", cause, "; reset or delete the book"));
  shards().CloseBook(number_);
  spdlog::error("book '{}' has lost cells: {}", absl::Utf8SafeCHexEscape(ref_.name), cause);
  return true;
}

absl::StatusOr<uint64_t> BookState::Close(const Locked& state, stored_pb::Entry entry,
                                          const char* how) {
  entry.set_removed(number_);
  BF_ASSIGN_OR_RETURN(const uint64_t position, sequencer().Append(entry));
  shards().CloseBook(number_);
  state->ranges.Clear();
  state->health =
      absl::FailedPreconditionError(absl::StrCat("book '", ref_.name, "' has been ", how));
  return position;
}

}  // namespace binfleet
