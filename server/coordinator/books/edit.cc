#include "server/coordinator/books/edit.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "core/check.h"
#include "core/ledger_edits.h"
#include "core/status.h"
#include "proto/column_codec.h"
#include "proto/ledger_codec.h"
#include "proto/spec_codec.h"
#include "server/coordinator/books/booking.h"
#include "server/coordinator/books/commit.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

// After this the edit is answered, and the memory becomes free later.
constexpr absl::Duration kRefundWait = absl::Seconds(10);
constexpr size_t kMaxItemsPerChange = size_t{1} << 16;

// Makes the changes that empty the ascending `blocks` in one shard.
void AppendZeroing(const HistogramState& histogram, std::span<const uint64_t> blocks, ShardId shard,
                   const RangeSet& ranges, std::vector<ShardChange>& changes) {
  const uint64_t cells = histogram.layout->cells_per_block();
  const int shift = histogram.ranges.range_shift();
  std::vector<Run> runs;
  for (const uint64_t block : blocks) {
    uint64_t range = block * cells >> shift;
    const uint64_t last = ((block + 1) * cells - 1) >> shift;
    while (range <= last && !ranges.Contains(range)) ++range;
    if (range <= last) runs.push_back({block * cells, cells});
  }
  for (size_t first = 0; first < runs.size(); first += kMaxItemsPerChange) {
    changes.push_back({shard, histogram.index});
    AppendBytes(std::span(runs).subspan(first, std::min(kMaxItemsPerChange, runs.size() - first)),
                *changes.back().change.mutable_zero());
  }
}

// Collects what one removal, reset or drop changes, and then makes it count.
class Removal {
 public:
  Removal(BookState& book, const BookState::Locked& state, const BookEdit& edit)
      : book_(book), state_(state), schema_(state->schema), edit_(edit) {}

  absl::Status Run() {
    BF_ASSIGN_OR_RETURN(SchemaPtr next, book_.SchemaAfter(state_, edit_));
    BF_RETURN_IF_ERROR(edit_.dropped.empty() ? PrepareHistograms() : PrepareDrop());
    *commit_.mutable_edit() = ToProto(edit_);
    BF_RETURN_IF_ERROR(AppendChanges(state_, entry_, std::move(changes_)));

    state_->SetSchema(std::move(next), entry_.position());
    BF_CHECK(ApplyLedgerAndTotals(state_, commit_).ok());
    for (const HistogramPtr& histogram : closed_) {
      histogram->ranges.Uncommit();
      for (const auto& [shard, ranges] : state_->ranges.Remove(histogram->index)) {
        book_.shards().RefundLater({book_.number(), shard}, histogram->index,
                                   state_->ranges.latest().at(shard));
      }
    }
    for (const auto& [histogram, blocks] : dropped_) histogram->blocks.Drop(blocks);
    return absl::OkStatus();
  }

 private:
  stored_pb::Commit::Histogram& AddPart(const HistogramState& histogram) {
    stored_pb::Commit::Histogram& part = *commit_.add_histograms();
    part.set_index(histogram.index);
    return part;
  }

  absl::Status PrepareHistograms() {
    std::set<std::string> names(edit_.removed.begin(), edit_.removed.end());
    names.insert(edit_.reset.begin(), edit_.reset.end());
    for (const std::string& name : names) {
      BF_ASSIGN_OR_RETURN(const HistogramPtr histogram, schema_->Find(name));
      AddPart(*closed_.emplace_back(histogram)).set_removed(true);
      for (const auto& [shard, ranges] : state_->ranges.Of(histogram->index)) {
        changes_.push_back({shard, histogram->index});
        changes_.back().change.mutable_close();
      }
    }
    const auto erase = [&](const Ledger& ledger, KeepEntry keep) {
      EraseHistograms(ledger, schema_->booked(), names, keep);
      return absl::OkStatus();
    };
    const bool keeps_old_cells = std::ranges::any_of(schema_->booked(), [&](const auto& one) {
      return one.since == 1 && !names.contains(one.name);
    });
    return state_->ledger.PrepareRewrite(erase, keeps_old_cells, commit_);
  }

  absl::Status CheckAxis(const std::string& axis, std::set<Label> labels) const {
    bool grows = false;
    for (const HistogramPtr& histogram : schema_->histograms()) {
      const Layout& layout = *histogram->layout;
      if (!layout.FindAxis(axis).ok()) continue;
      const std::optional<size_t> growing = FindGrowingAxis(layout, axis);
      if (!growing) {
        return Invalid("cannot drop ", DescribeSelection(edit_.dropped), ": axis '", axis,
                       "' of histogram '", histogram->name,
                       "' is not a growing category axis, so the ledger does not record its labels",
                       "; remove that histogram");
      }
      grows = true;
      LabelFilters filters(*growing + 1);
      filters[*growing] = {.labels = labels};
      BF_ASSIGN_OR_RETURN(const BlockDirectory::Listing listing,
                          histogram->blocks.List(histogram->blocks.now(), filters));
      const Axis& present = listing.shape.layout->axes()[layout.growing_axes()[*growing]];
      for (const Label& label : present.labels) labels.erase(label);
    }
    if (labels.empty()) return absl::OkStatus();
    return absl::NotFoundError(absl::StrCat(
        "no histogram of book '", book_.ref().name, "' has ",
        grows ? absl::StrCat("the label ", QuoteLabel(*labels.begin()), " on ") : "an ", "axis '",
        axis, "'"));
  }

  // Ascending. None if the histogram lacks one of the axes.
  absl::StatusOr<std::vector<uint64_t>> SelectBlocks(const HistogramState& histogram) const {
    LabelFilters filters(histogram.layout->growing_axes().size());
    for (const auto& [name, labels] : edit_.dropped) {
      const std::optional<size_t> axis = FindGrowingAxis(*histogram.layout, name);
      if (!axis) return std::vector<uint64_t>();
      filters[*axis] = {.labels = labels};
    }
    BF_ASSIGN_OR_RETURN(BlockDirectory::Listing listing,
                        histogram.blocks.List(histogram.blocks.now(), filters));
    return std::move(listing.numbers);
  }

  absl::Status PrepareDrop() {
    for (const auto& [axis, labels] : edit_.dropped) BF_RETURN_IF_ERROR(CheckAxis(axis, labels));
    std::vector<BookedHistogram> affected;
    for (const BookedHistogram& booked : schema_->booked()) {
      const HistogramPtr histogram = *schema_->Find(booked.name);
      BF_ASSIGN_OR_RETURN(std::vector<uint64_t> blocks, SelectBlocks(*histogram));
      if (blocks.empty()) continue;
      if (booked.since == 1 && state_->ledger.unrecorded_tasks() > 0) {
        return Invalid("cannot drop ", DescribeSelection(edit_.dropped), " exactly: tasks without ",
                       "a key from an earlier release may have filled histogram '", booked.name,
                       "' under any labels; reset that histogram");
      }
      affected.push_back(booked);
      stored_pb::Commit::Histogram& part = AddPart(*histogram);
      part.mutable_dropped()->Add(blocks.begin(), blocks.end());
      if (blocks.size() == histogram->blocks.live_count()) part.mutable_totals();  // All zero.
      for (const auto& [shard, ranges] : state_->ranges.Of(histogram->index)) {
        AppendZeroing(*histogram, blocks, shard, ranges, changes_);
      }
      dropped_.emplace_back(histogram, std::move(blocks));
    }
    const auto erase = [&](const Ledger& ledger, KeepEntry keep) {
      return EraseLabels(ledger, affected, schema_->booked(), edit_.dropped, keep);
    };
    return state_->ledger.PrepareRewrite(erase, /*keeps_old_cells=*/true, commit_);
  }

  BookState& book_;
  const BookState::Locked& state_;
  const SchemaPtr schema_;
  const BookEdit& edit_;
  stored_pb::Entry entry_;
  stored_pb::Commit& commit_ = *entry_.mutable_commit();
  std::vector<ShardChange> changes_;
  std::vector<HistogramPtr> closed_;
  std::vector<std::pair<HistogramPtr, std::vector<uint64_t>>> dropped_;
};

absl::StatusOr<uint64_t> AppendRemoval(BookState& book, const BookEdit& edit) {
  const BookState::Locked state(book);
  BF_RETURN_IF_ERROR(state.CheckUsable());
  if (const uint64_t made = state->schema->RevisionOfNonce(edit.nonce); made != 0) return made;
  BF_RETURN_IF_ERROR(Removal(book, state, edit).Run());
  return state->schema->revision();
}

absl::StatusOr<BookEdit> ListMissing(const BookState& book, const BookSchema& schema,
                                     uint64_t revision,
                                     const std::vector<ValidatedBooking>& histograms) {
  BookEdit edit;
  for (const ValidatedBooking& wanted : histograms) {
    BF_RETURN_IF_ERROR(schema.CheckNotReplaced(revision, wanted.name));
    const absl::StatusOr<HistogramPtr> kept = schema.Find(wanted.name);
    if (kept.ok()) {
      BF_RETURN_IF_ERROR(CheckSame(book.ref().name, **kept, wanted));
    } else {
      edit.added.push_back(wanted);
    }
  }
  return edit;
}

// Returns the schema that has them all.
absl::StatusOr<SchemaPtr> AppendMissing(BookState& book, uint64_t revision,
                                        const std::vector<ValidatedBooking>& histograms,
                                        uint64_t booker) {
  // Every job of an analysis may add the same, so the checks must not hold up the book's commits.
  while (true) {
    SchemaPtr schema = book.schema();
    BF_ASSIGN_OR_RETURN(BookEdit edit, ListMissing(book, *schema, revision, histograms));
    if (edit.added.empty()) return schema;
    edit.booker = booker;
    std::vector<ValidatedBooking> all = schema->bookings();
    all.insert(all.end(), edit.added.begin(), edit.added.end());
    BF_RETURN_IF_ERROR(CheckBookSize(all));
    stored_pb::Entry entry;
    *entry.mutable_commit()->mutable_edit() = ToProto(edit);

    const BookState::Locked state(book);
    BF_RETURN_IF_ERROR(state.CheckUsable());
    if (state->schema != schema) continue;
    BF_ASSIGN_OR_RETURN(SchemaPtr next, book.SchemaAfter(state, edit));
    BF_RETURN_IF_ERROR(AppendChanges(state, entry, {}));
    state->SetSchema(next, entry.position());
    return next;
  }
}

}  // namespace

absl::StatusOr<uint64_t> AddHistograms(BookState& book, uint64_t revision,
                                       const std::vector<ValidatedBooking>& histograms,
                                       uint64_t booker) {
  const absl::StatusOr<SchemaPtr> schema = AppendMissing(book, revision, histograms, booker);
  BF_RETURN_IF_ERROR(book.SyncEdits());  // Also after a refusal, which may rest on another edit.
  BF_RETURN_IF_ERROR(schema.status());
  return revision != 0 && revision < (*schema)->last_removal() ? revision : (*schema)->revision();
}

absl::StatusOr<uint64_t> TakeAway(BookState& book, BookEdit edit, const CancelCheck& check) {
  if (edit.removed.empty() && edit.reset.empty() && edit.dropped.empty()) {
    return Invalid("the edit names no histogram and no label");
  }
  for (std::vector<std::string>* names : {&edit.removed, &edit.reset}) {
    std::ranges::sort(*names);
    names->erase(std::unique(names->begin(), names->end()), names->end());
  }
  absl::StatusOr<uint64_t> revision = AppendRemoval(book, edit);
  BF_RETURN_IF_ERROR(book.sequencer().Sync());
  const CancelCheck briefly = WaitAtMost(kRefundWait, absl::DeadlineExceededError(""), check);
  while (revision.ok() && book.shards().ExpectsRefund(book.number()) && briefly().ok()) {
    book.sequencer().queues().AwaitProgress(kPollInterval / 10);
  }
  return revision;
}

stored_pb::Edit ToProto(const BookEdit& edit) {
  stored_pb::Edit message;
  for (const ValidatedBooking& booking : edit.added) *message.add_added() = ToProto(booking);
  message.set_booker(edit.booker);
  message.mutable_removed()->Add(edit.removed.begin(), edit.removed.end());
  message.mutable_reset()->Add(edit.reset.begin(), edit.reset.end());
  *message.mutable_dropped() = ToProto(edit.dropped);
  message.set_nonce(edit.nonce);
  return message;
}

absl::StatusOr<BookEdit> FromProto(const stored_pb::Edit& message) {
  BookEdit edit = {.booker = message.booker(),
                   .removed = {message.removed().begin(), message.removed().end()},
                   .reset = {message.reset().begin(), message.reset().end()},
                   .nonce = message.nonce()};
  BF_ASSIGN_OR_RETURN(edit.added, LoadBookings(message.added()));
  BF_ASSIGN_OR_RETURN(edit.dropped, FromProto(message.dropped()));
  return edit;
}

}  // namespace binfleet
