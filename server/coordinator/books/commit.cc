#include "server/coordinator/books/commit.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "core/cell_memory.h"
#include "core/check.h"
#include "core/status.h"
#include "core/tile_lists.h"
#include "proto/spec_codec.h"
#include "server/protocol/change_codec.h"

namespace binfleet {
namespace {

// The cells that one change makes dense. Reads get their turn between two.
constexpr size_t kPromotedBytesPerChange = size_t{1} << 30;

// Collects the changes of one log entry, with those that open histograms.
class EntryBuilder {
 public:
  EntryBuilder(const BookState::Locked& state, stored_pb::Entry& entry)
      : state_(state), entry_(entry) {}

  void AddChange(ShardId shard, uint32_t histogram, worker_pb::Change change) {
    change.set_histogram(histogram);
    deliveries_[shard].changes.push_back(Pack(change));
  }

  void AddPayloads(const HistogramState& histogram, std::span<ShardPayload> payloads,
                   const RoutedTask& task) {
    for (ShardPayload& payload : payloads) {
      if (payload.changes.empty() && payload.extents.empty()) continue;
      AddRanges(histogram, payload);
      layouts_[histogram.index] = histogram.layout.get();
      Delivery& delivery = deliveries_[payload.shard];
      const bool is_stored = !payload.extents.empty();
      std::ranges::move(payload.changes,
                        std::back_inserter(is_stored ? delivery.stored : delivery.changes));
      if (!is_stored) continue;
      for (const Extent& extent : payload.extents) AppendExtent(extent, delivery.extents);
      delivery.follower = task.follower;
      entry_.mutable_commit()->set_segment(task.segment);
    }
  }

  // Charges the shards for their growth, and appends the entry. On an error nothing has changed.
  absl::Status Append(ObjectPin segment = nullptr) {
    const BookState& book = state_.book();
    RangeOwnership& ownership = state_->ranges;
    BF_RETURN_IF_ERROR(book.shards().Charge(book.number(), charges_));
    for (const auto& [shard, histogram] : charges_.promoted) AddPromotion(shard, histogram);
    std::map<ShardId, uint32_t> last_parts;
    for (auto& [shard, delivery] : deliveries_) {
      last_parts[shard] = delivery.CountChanges() - 1;
      if (ownership.latest().contains(shard)) delivery.previous = ownership.latest().at(shard);
    }
    entry_.mutable_commit()->set_book(book.number());
    for (const auto& [shard, histogram, bytes] : charges_.totals) {
      AddShare(histogram, shard).set_bytes(bytes);
    }
    const absl::StatusOr<uint64_t> position =
        book.sequencer().Append(entry_, std::move(deliveries_), std::move(segment));
    if (!position.ok()) {
      book.shards().UndoCharge(book.number(), charges_);
      return position.status();
    }
    for (const auto& [shard, part] : last_parts) ownership.SetLatest(shard, {*position, part});
    for (const auto& [histogram, payload] : extended_) {
      ownership.Add(histogram, payload->shard, payload->ranges);
    }
    book.shards().ConfirmCharge(book.number(), charges_, ownership.latest());
    return absl::OkStatus();
  }

 private:
  stored_pb::Commit::Share& AddShare(uint32_t histogram, ShardId shard) {
    stored_pb::Commit::Histogram& logged = *entry_.mutable_commit()->add_histograms();
    logged.set_index(histogram);
    logged.add_shares()->set_shard(shard);
    return *logged.mutable_shares(0);
  }

  void AddRanges(const HistogramState& histogram, const ShardPayload& payload) {
    const Layout& layout = *histogram.layout;
    const auto& shards = state_->ranges.Of(histogram.index);
    const auto present = shards.find(payload.shard);
    const bool opens = present == shards.end();
    const std::vector<uint64_t> ranges =
        opens ? payload.ranges.Sorted() : payload.ranges.Without(present->second);
    const uint64_t range_bytes = DenseBytes(layout, ranges);
    // An always dense histogram has a range for each tile, so its charge is exact.
    charges_.parts.push_back(
        {payload.shard, histogram.index,
         IsAlwaysDense(layout)
             ? CellCharge::Growth{range_bytes, range_bytes}
             : CellCharge::Growth{range_bytes, MaxGrowth(layout, payload.entries, payload.tiles),
                                  true}});
    if (opens) {
      worker_pb::Change change;
      *change.mutable_open() = ToProto(layout.spec());
      AddChange(payload.shard, histogram.index, std::move(change));
    }
    if (ranges.empty()) return;
    // As tiles, whose size is fixed by the format.
    worker_pb::Tiles& tiles = *AddShare(histogram.index, payload.shard).mutable_tiles();
    const int shift = histogram.ranges.range_shift() - layout.tile_shift();
    for (const uint64_t range : ranges) tiles.add_tiles(range << shift);
    extended_.emplace_back(histogram.index, &payload);
  }

  // Makes the ranges dense that the shard had before this entry.
  void AddPromotion(ShardId shard, uint32_t histogram) {
    const Layout& layout = *layouts_.at(histogram);
    std::vector<uint64_t> tiles;
    for (const uint64_t range : state_->ranges.Of(histogram).at(shard).Sorted()) {
      const Run run = TilesOfRange(layout, range);
      for (uint64_t i = 0; i < run.count; ++i) tiles.push_back(run.first + i);
    }
    for (const auto piece : IntoPieces(tiles, layout, kPromotedBytesPerChange)) {
      worker_pb::Change change;
      *change.mutable_reserve() = ToProto(piece);
      AddChange(shard, histogram, std::move(change));
    }
  }

  const BookState::Locked& state_;
  stored_pb::Entry& entry_;
  Deliveries deliveries_;
  ShardTable::Charges charges_;
  std::map<uint32_t, const Layout*> layouts_;
  // The payloads that bring their shards new ranges, with their histograms.
  std::vector<std::pair<uint32_t, const ShardPayload*>> extended_;
};

absl::Status AddTotalsAndLabels(const BookState::Locked& state, const HistogramState& histogram,
                                const RoutedHistogram& filled, stored_pb::Commit& commit) {
  const BookState::Totals& before = state->totals[histogram.index];
  const auto magnitude = AddMagnitudes(before.magnitude, filled.magnitude);
  BF_RETURN_IF_ERROR(Annotate(magnitude.status(), "histogram '", histogram.name, "'"));
  stored_pb::Commit::Histogram part;
  const BookState::Totals after = {*magnitude, before.weighted || filled.weighted};
  if (after != before) {
    part.mutable_totals()->set_magnitude(after.magnitude);
    part.mutable_totals()->set_weighted(after.weighted);
  }
  for (const auto& [number, labels] : histogram.blocks.ListNew(filled.blocks)) {
    stored_pb::Commit::Block& block = *part.add_blocks();
    block.set_number(number);
    *block.mutable_labels() = ToProto(labels);
  }
  const std::vector<uint64_t> refilled = histogram.blocks.ListDropped(filled.blocks);
  part.mutable_refilled()->Add(refilled.begin(), refilled.end());
  if (part.has_totals() || !part.blocks().empty() || !refilled.empty()) {
    part.set_index(histogram.index);
    *commit.add_histograms() = std::move(part);
  }
  return absl::OkStatus();
}

std::vector<HistogramDigest> SortedDigests(const RoutedTask& routed) {
  std::vector<HistogramDigest> digests;
  for (const RoutedHistogram& histogram : routed.histograms) {
    if (histogram.digest) digests.push_back(*histogram.digest);
  }
  std::ranges::sort(digests, {}, [](const HistogramDigest& digest) -> const std::string& {
    return digest.filled->name;
  });
  return digests;
}

// What the ledger records of a task without a key.
BookLedger::Unkeyed DescribeUnkeyed(const RoutedTask& routed) {
  BookLedger::Unkeyed unkeyed;
  for (const RoutedHistogram& histogram : routed.histograms) {
    if (histogram.filled != nullptr) {
      unkeyed.histograms.push_back(histogram.filled);
    } else {
      unkeyed.left_empty.push_back(
          std::make_shared<const FilledHistogram>(FilledHistogram{histogram.name}));
    }
  }
  const auto by_name = [](const auto& a, const auto& b) { return a->name < b->name; };
  std::ranges::sort(unkeyed.histograms, by_name);
  std::ranges::sort(unkeyed.left_empty, by_name);
  return unkeyed;
}

bool HasSelectedBlock(const HistogramState& histogram, std::span<const uint64_t> blocks,
                      const LabelSelection& selection) {
  std::vector<std::pair<size_t, const std::set<Label>*>> axes;
  for (const auto& [name, labels] : selection) {
    const std::optional<size_t> axis = FindGrowingAxis(*histogram.layout, name);
    if (!axis) return false;
    axes.emplace_back(*axis, &labels);
  }
  return std::ranges::any_of(blocks, [&](uint64_t number) {
    const BlockLabels& block = histogram.blocks.LabelsOf(number);
    return std::ranges::all_of(
        axes, [&](const auto& one) { return one.second->contains(block[one.first]); });
  });
}

// Refuses a task that would put back what an edit has taken away since its handle was opened.
absl::Status CheckEdits(const BookState::Locked& state, const OpenTask& task,
                        const RoutedTask& routed, bool has_cells) {
  const TaskHeader& header = task.header();
  const BookSchema& schema = *state->schema;
  if (header.revision >= schema.last_removal()) return absl::OkStatus();
  for (const RoutedHistogram& one : routed.histograms) {
    BF_RETURN_IF_ERROR(schema.CheckNotEmptied(header.revision, one.name));
  }
  // With no labels to go by, a task may be of the dropped work, unless others of its name stayed.
  const bool unclear = header.attempt && !has_cells && !state->ledger.HasName(*header.attempt);
  return schema.CheckNotDropped(header.revision, [&](const LabelSelection& dropped) {
    return unclear || std::ranges::any_of(routed.histograms, [&](const RoutedHistogram& one) {
             return HasSelectedBlock(task.histogram(one.name), one.blocks, dropped);
           });
  });
}

}  // namespace

absl::StatusOr<KeyStatus> CheckTask(const BookState::Locked& state, const TaskHeader& header) {
  const bool restores = header.restore != v1::Task::RESTORE_NONE;
  BF_RETURN_IF_ERROR(restores ? state->health : state.CheckUsable());
  BF_ASSIGN_OR_RETURN(const KeyStatus status, state->ledger.Check(header, *state->schema));
  if (restores && !state->restoring && status == KeyStatus::kNew) {
    return absl::FailedPreconditionError(
        absl::StrCat("book '", state.book().ref().name, "' is not being restored"));
  }
  return status;
}

absl::StatusOr<KeyStatus> CommitTask(const OpenTask& task, RoutedTask& routed, ObjectPin segment) {
  const TaskHeader& header = task.header();
  const std::vector<HistogramDigest> digests = SortedDigests(routed);
  const BookLedger::Unkeyed unkeyed =
      header.attempt ? BookLedger::Unkeyed() : DescribeUnkeyed(routed);

  const BookState::Locked state(task.book());
  BF_ASSIGN_OR_RETURN(const KeyStatus by_header, CheckTask(state, header));
  if (by_header != KeyStatus::kNew) return by_header;
  BF_RETURN_IF_ERROR(CheckEdits(state, task, routed, !digests.empty()));
  stored_pb::Entry entry;
  stored_pb::Commit& commit = *entry.mutable_commit();
  BF_ASSIGN_OR_RETURN(const BookLedger::Decision decision,
                      state->ledger.Prepare({header, digests, unkeyed, task.carried()},
                                            task.book().ref(), state->schema, commit));
  const bool changes_ledger = commit.has_ledger() || !commit.confirmed().empty();
  if (decision.status != KeyStatus::kNew && !changes_ledger) return decision.status;
  commit.set_restored(header.restore == v1::Task::RESTORE_LAST);
  EntryBuilder builder(state, entry);
  std::vector<const RoutedHistogram*> counted;
  for (RoutedHistogram& one : routed.histograms) {
    if (!decision.Counts(one.name)) continue;
    const HistogramState& histogram = task.histogram(one.name);
    BF_RETURN_IF_ERROR(AddTotalsAndLabels(state, histogram, *counted.emplace_back(&one), commit));
    builder.AddPayloads(histogram, one.payloads, routed);
  }
  BF_RETURN_IF_ERROR(builder.Append(std::move(segment)));
  BF_CHECK(ApplyLedgerAndTotals(state, commit).ok());
  for (const RoutedHistogram* one : counted) {
    task.histogram(one->name).blocks.Commit(one->blocks);
    task.histogram(one->name).ranges.Commit(one->units);
  }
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
