#include "server/coordinator/books/commit.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/status.h"
#include "proto/spec_codec.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

// A large task's changes in the store. They are written before the verdict and without the book's
// lock, so a slow store holds up no small task. Those that do not count are never referred to.
struct WrittenSegment {
  ObjectPin name;
  std::map<const ShardPayload*, Extents> extents;
};

absl::StatusOr<WrittenSegment> WriteSegment(std::span<ShardPayloads* const> histograms,
                                            CommitLog& log) {
  std::vector<const ShardPayload*> payloads;
  for (ShardPayloads* histogram : histograms) {
    for (const ShardPayload& payload : histogram->all()) payloads.push_back(&payload);
  }
  // A replay then reads each shard's changes in one piece.
  std::ranges::stable_sort(payloads, {}, &ShardPayload::shard);
  SegmentWriter writer(log.objects());
  WrittenSegment segment = {writer.name()};
  for (const ShardPayload* payload : payloads) {
    Extents& extents = segment.extents[payload];
    for (const Packet& change : payload->changes) BF_RETURN_IF_ERROR(writer.Add(change, extents));
  }
  BF_RETURN_IF_ERROR(writer.Flush());
  return segment;
}

// Collects the changes of one log entry, with those that open histograms and reserve their tiles.
class EntryBuilder {
 public:
  EntryBuilder(const BookState::Locked& state, stored_pb::Entry& entry, WrittenSegment segment = {})
      : state_(state), entry_(entry), segment_(std::move(segment)) {}

  void AddChange(ShardId shard, uint32_t histogram, worker_pb::Change change) {
    change.set_histogram(histogram);
    deliveries_[shard].changes.push_back(Pack(change));
  }

  void AddPayloads(ShardPayloads& payloads) {
    for (ShardPayload& payload : payloads.all()) {
      if (payload.changes.empty()) continue;
      AddTiles(payloads.histogram(), payload);
      Delivery& delivery = deliveries_[payload.shard];
      const bool is_stored = segment_.name != nullptr;
      std::ranges::move(payload.changes,
                        std::back_inserter(is_stored ? delivery.stored : delivery.changes));
      if (!is_stored) continue;
      for (const Extent& extent : segment_.extents[&payload])
        AppendExtent(extent, delivery.extents);
      entry_.mutable_commit()->set_segment(*segment_.name);
    }
  }

  // Charges the new tiles to their shards, and appends the entry. On an error nothing has changed.
  absl::Status Append() {
    const BookState& book = state_.book();
    TileOwnership& ownership = state_->tiles;
    std::map<ShardId, uint32_t> last_parts;
    for (auto& [shard, delivery] : deliveries_) {
      last_parts[shard] = delivery.changes.size() + delivery.stored.size() - 1;
      if (ownership.latest().contains(shard)) delivery.previous = ownership.latest().at(shard);
    }
    entry_.mutable_commit()->set_book(book.number());
    BF_RETURN_IF_ERROR(book.shards().Charge(book.number(), charges_));
    const absl::StatusOr<uint64_t> position =
        book.sequencer().Append(entry_, std::move(deliveries_), segment_.name);
    if (!position.ok()) {
      book.shards().UndoCharge(book.number(), charges_);
      return position.status();
    }
    for (const auto& [shard, part] : last_parts) ownership.SetLatest(shard, {*position, part});
    for (const auto& [histogram, payload, bytes] : growths_) {
      ownership.Add(histogram, payload->shard, payload->tiles, bytes);
    }
    return absl::OkStatus();
  }

 private:
  // A payload that brings its shard new tiles.
  struct Growth {
    uint32_t histogram;
    const ShardPayload* payload;
    uint64_t bytes;
  };

  void AddTiles(const HistogramState& histogram, const ShardPayload& payload) {
    const auto& parts = state_->tiles.Of(histogram.index);
    const auto part = parts.find(payload.shard);
    const bool opens = part == parts.end();
    const std::vector<uint64_t> tiles =
        opens ? payload.tiles.Sorted() : payload.tiles.Without(part->second.tiles);
    const uint64_t bytes = tiles.size() * histogram.layout->tile_bytes();
    charges_[payload.shard] += bytes;
    if (!opens && tiles.empty()) return;
    worker_pb::Change change;
    if (opens) {
      *change.mutable_open() = ToProto(histogram.layout->spec());
      AddChange(payload.shard, histogram.index, change);
    }
    *change.mutable_reserve() = ToProto(tiles);
    stored_pb::Commit::Histogram& logged = *entry_.mutable_commit()->add_histograms();
    logged.set_index(histogram.index);
    logged.add_shares()->set_shard(payload.shard);
    *logged.mutable_shares(0)->mutable_tiles() = change.reserve();
    AddChange(payload.shard, histogram.index, std::move(change));
    growths_.push_back({histogram.index, &payload, bytes});
  }

  const BookState::Locked& state_;
  stored_pb::Entry& entry_;
  WrittenSegment segment_;
  Deliveries deliveries_;
  std::map<ShardId, uint64_t> charges_;
  std::vector<Growth> growths_;
};

absl::StatusOr<KeyStatus> CheckHeader(const BookState::Locked& state, const TaskHeader& header) {
  const bool restores = header.restore != v1::Task::RESTORE_NONE;
  BF_RETURN_IF_ERROR(restores ? state->health : state.CheckUsable());
  BF_ASSIGN_OR_RETURN(const KeyStatus status, state->ledger.Check(header, *state->schema));
  if (restores && !state->restoring && status == KeyStatus::kNew) {
    return absl::FailedPreconditionError(
        absl::StrCat("book '", state.book().ref().name, "' is not being restored"));
  }
  return status;
}

absl::Status AddTotalsAndLabels(const BookState::Locked& state, const BatchValidator& filled,
                                stored_pb::Commit& commit) {
  const HistogramState& histogram = filled.histogram();
  const BookState::Totals& before = state->totals[histogram.index];
  const auto magnitude = AddMagnitudes(before.magnitude, filled.magnitude());
  BF_RETURN_IF_ERROR(Annotate(magnitude.status(), "histogram '", histogram.name, "'"));
  stored_pb::Commit::Histogram part;
  const BookState::Totals after = {*magnitude, before.weighted || filled.weighted()};
  if (after != before) {
    part.mutable_totals()->set_magnitude(after.magnitude);
    part.mutable_totals()->set_weighted(after.weighted);
  }
  for (const auto& [number, labels] : histogram.blocks.ListNew(filled.blocks())) {
    stored_pb::Commit::Block& block = *part.add_blocks();
    block.set_number(number);
    *block.mutable_labels() = ToProto(labels);
  }
  const std::vector<uint64_t> refilled = histogram.blocks.ListDropped(filled.blocks());
  part.mutable_refilled()->Add(refilled.begin(), refilled.end());
  if (part.has_totals() || !part.blocks().empty() || !refilled.empty()) {
    part.set_index(histogram.index);
    *commit.add_histograms() = std::move(part);
  }
  return absl::OkStatus();
}

std::vector<HistogramDigest> SortedDigests(std::span<BatchValidator* const> histograms) {
  std::vector<HistogramDigest> digests;
  for (const BatchValidator* histogram : histograms) {
    if (auto digest = histogram->Digest()) digests.push_back(*std::move(digest));
  }
  std::ranges::sort(digests, {}, [](const HistogramDigest& digest) -> const std::string& {
    return digest.filled->name;
  });
  return digests;
}

// What the ledger records of a task without a key. Its payloads must have been flushed.
BookLedger::Unkeyed DescribeUnkeyed(std::span<BatchValidator* const> histograms) {
  BookLedger::Unkeyed unkeyed;
  for (const BatchValidator* histogram : histograms) {
    if (auto filled = histogram->DescribeFilled()) {
      unkeyed.histograms.push_back(std::move(filled));
    } else {
      unkeyed.left_empty.push_back(
          std::make_shared<const FilledHistogram>(FilledHistogram{histogram->histogram().name}));
    }
  }
  const auto by_name = [](const auto& a, const auto& b) { return a->name < b->name; };
  std::ranges::sort(unkeyed.histograms, by_name);
  std::ranges::sort(unkeyed.left_empty, by_name);
  return unkeyed;
}

bool HasSelectedBlock(const BatchValidator& filled, const LabelSelection& selection) {
  std::vector<std::pair<size_t, const std::set<Label>*>> axes;
  for (const auto& [name, labels] : selection) {
    const std::optional<size_t> axis = FindGrowingAxis(*filled.histogram().layout, name);
    if (!axis) return false;
    axes.emplace_back(*axis, &labels);
  }
  return std::ranges::any_of(filled.block_labels(), [&](const BlockLabels& block) {
    return std::ranges::all_of(
        axes, [&](const auto& one) { return one.second->contains(block[one.first]); });
  });
}

// Refuses a task that would put back what an edit has taken away since its handle was opened.
absl::Status CheckEdits(const BookState::Locked& state, const TaskHeader& header,
                        std::span<BatchValidator* const> histograms, bool has_cells) {
  const BookSchema& schema = *state->schema;
  if (header.revision >= schema.last_removal()) return absl::OkStatus();
  for (const BatchValidator* one : histograms) {
    BF_RETURN_IF_ERROR(schema.CheckNotEmptied(header.revision, one->histogram().name));
  }
  // With no labels to go by, a task may be of the dropped work, unless others of its name stayed.
  const bool unclear = header.attempt && !has_cells && !state->ledger.HasName(*header.attempt);
  return schema.CheckNotDropped(header.revision, [&](const LabelSelection& dropped) {
    return unclear || std::ranges::any_of(histograms, [&](const BatchValidator* one) {
             return HasSelectedBlock(*one, dropped);
           });
  });
}

}  // namespace

absl::StatusOr<KeyStatus> CheckTask(const BookState& book, const TaskHeader& header) {
  return CheckHeader(BookState::Locked(book), header);
}

bool NeedsSegment(const StagedTask& task) {
  return task.book().sequencer().log().durable() && task.change_bytes() > kMaxInlineBytes;
}

absl::StatusOr<KeyStatus> CommitTask(StagedTask& task) {
  const TaskHeader& header = task.header();
  const std::vector<BatchValidator*> histograms = task.histograms();
  const std::vector<HistogramDigest> digests = SortedDigests(histograms);
  std::vector<ShardPayloads*> payloads;
  payloads.reserve(histograms.size());
  for (BatchValidator* histogram : histograms) payloads.push_back(&histogram->router().Flush());
  WrittenSegment segment;
  if (NeedsSegment(task)) {
    BF_ASSIGN_OR_RETURN(segment, WriteSegment(payloads, task.book().sequencer().log()));
  }
  const BookLedger::Unkeyed unkeyed =
      header.attempt ? BookLedger::Unkeyed() : DescribeUnkeyed(histograms);

  const BookState::Locked state(task.book());
  BF_ASSIGN_OR_RETURN(const KeyStatus by_header, CheckHeader(state, header));
  if (by_header != KeyStatus::kNew) return by_header;
  BF_RETURN_IF_ERROR(CheckEdits(state, header, histograms, !digests.empty()));
  stored_pb::Entry entry;
  stored_pb::Commit& commit = *entry.mutable_commit();
  BF_ASSIGN_OR_RETURN(const BookLedger::Decision decision,
                      state->ledger.Prepare({header, digests, unkeyed, task.carried()},
                                            task.book().ref(), state->schema, commit));
  const bool changes_ledger = commit.has_ledger() || !commit.confirmed().empty();
  if (decision.status != KeyStatus::kNew && !changes_ledger) return decision.status;
  commit.set_restored(header.restore == v1::Task::RESTORE_LAST);
  EntryBuilder builder(state, entry, std::move(segment));
  std::vector<BatchValidator*> counted;
  for (size_t i = 0; i < histograms.size(); ++i) {
    if (!decision.Counts(histograms[i]->histogram().name)) continue;
    BF_RETURN_IF_ERROR(AddTotalsAndLabels(state, *counted.emplace_back(histograms[i]), commit));
    builder.AddPayloads(*payloads[i]);
  }
  BF_RETURN_IF_ERROR(builder.Append());

  BF_CHECK(ApplyLedgerAndTotals(state, commit).ok());
  for (BatchValidator* histogram : counted) histogram->Commit();
  return decision.status;
}

absl::Status AppendChanges(const BookState::Locked& state, stored_pb::Entry& entry,
                           std::vector<ShardChange> changes) {
  EntryBuilder builder(state, entry);
  for (ShardChange& one : changes)
    builder.AddChange(one.shard, one.histogram, std::move(one.change));
  return builder.Append();
}

absl::Status ApplyLedgerAndTotals(const BookState::Locked& state, const stored_pb::Commit& commit) {
  BF_RETURN_IF_ERROR(state->ledger.Apply(commit));
  state->restoring = state->restoring && !commit.restored();
  for (const stored_pb::Commit::Histogram& part : commit.histograms()) {
    if (!part.has_totals()) continue;
    state->totals[part.index()] = {part.totals().magnitude(), part.totals().weighted()};
  }
  return absl::OkStatus();
}

}  // namespace binfleet
