// The input is a FillRequest, whose batches name histograms "0" to "8". They are staged as the
// coordinator stages them, and then applied as workers apply them, once sharded and once
// replicated. What the coordinator takes, no worker may refuse, and the placements must agree.
#include <algorithm>
#include <map>
#include <memory>

#include "core/cell_memory.h"
#include "core/status.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/sparse/hybrid_store.h"
#include "proto/column_codec.h"
#include "proto/spec_codec.h"
#include "server/coordinator/ingest/batch_validator.h"
#include "server/coordinator/log/memory_log.h"
#include "server/protocol/change_codec.h"
#include "server/store/spill_store.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/message_mutator.h"
#include "tests/fuzz/specs.h"

namespace binfleet {
namespace {

constexpr uint64_t kWorkerBytes = uint64_t{1} << 30;

// No worker is ever late with a heartbeat.
struct StoppedClock final : Clock {
  MonotonicTime Now() const override { return {}; }
};

// What lasts from one input to the next.
struct Rig {
  Rig() {
    for (const Spec& spec : VariedSpecs()) layouts.push_back(Require(Layout::Create(spec)));
    for (const WorkerId id : {1, 2}) {
      worker_pb::Membership membership;
      membership.set_worker(id);
      worker_pb::Profile profile;
      profile.set_memory_budget(kWorkerBytes);
      members.push_back(std::make_shared<WorkerHandle>(WorkerHandle{membership, profile}));
    }
  }

  StoppedClock clock;
  std::unique_ptr<Backend> backend = cpu::OpenBackend({.memory_bytes = kWorkerBytes, .threads = 1});
  std::vector<std::shared_ptr<const Layout>> layouts;
  std::vector<WorkerPtr> members;
};

const Rig& TheRig() {
  static const Rig& rig = *new Rig;
  return rig;
}

// The cells that are not zero. Only integer sums are the same in any order, so it is empty for
// other storages.
using Counts = std::map<uint64_t, Word>;

void Apply(const worker_pb::Change& change, const Layout& layout, HybridStore& store) {
  if (change.has_events()) return Require(store.Fill(Require(ViewEvents(change.events(), layout))));
  if (change.has_sums()) return Require(store.Add(Require(ViewSums(change.sums(), layout))));
  Require(store.Scatter(Require(ViewEntries(change.entries(), layout))));
}

void Deliver(const ShardPayload& payload, const std::shared_ptr<const Layout>& layout,
             Counts& counts) {
  const std::unique_ptr<HybridStore> store =
      Require(HybridStore::Create(layout, *TheRig().backend));
  for (const Packet& bytes : payload.changes) {
    worker_pb::Change change;
    Require(change.ParseFromString(*bytes), "a change parses");
    Apply(change, *layout, *store);
  }
  const SparseCells cells = Require(store->ReadFilled(0, SIZE_MAX / 2));
  Require(store->bytes() <= MaxGrowth(*layout, payload.entries, payload.tiles) &&
              store->bytes() <= DenseBytes(*layout, payload.ranges.Sorted()),
          "the cells fit what the router has counted");
  for (size_t i = 0; i < cells.numbers.size(); ++i) {
    const uint64_t cell = cells.numbers[i];
    Require(payload.ranges.Contains(cell >> RangeShift(*layout)), "the router has noted the range");
    if (layout->storage() == Storage::kInt64 && (counts[cell] += cells.words[i]) == 0)
      counts.erase(cell);
  }
}

absl::StatusOr<Counts> RunTask(const v1::FillRequest& request, uint32_t index,
                               Placement placement) {
  const Rig& rig = TheRig();
  SpillFile unused("", 0);
  const std::unique_ptr<ObjectStore> store = NewSpillStore(unused);
  MemoryLog log(*store);
  WorkerTable workers(rig.clock);
  Sequencer sequencer(log, 0);
  ShardTable shards({}, workers, sequencer);
  for (const WorkerPtr& member : rig.members) shards.AddWorker(member, {});
  ShardChooser chooser(1, shards);
  Colocation colocation;
  const std::string name = absl::StrCat(index);
  const std::shared_ptr<const Layout>& layout = rig.layouts[index];
  BF_RETURN_IF_ERROR(ChoosePlacement(placement, *layout, workers).status());
  HistogramState histogram({name, layout, placement}, index, chooser, colocation);
  LocalClaims claims(histogram);
  BatchValidator validator(claims, *rig.backend, /*with_digest=*/true);
  for (const v1::Batch& batch : request.batches()) {
    if (batch.histogram() == name) BF_RETURN_IF_ERROR(validator.Add(batch));
  }
  const RoutedHistogram routed = validator.TakeRouted();
  histogram.blocks.Commit(routed.blocks);
  histogram.ranges.Commit(routed.units);
  Require(histogram.blocks.List(histogram.blocks.now(), {}).status());
  Counts counts;
  for (const ShardPayload& payload : routed.payloads) Deliver(payload, layout, counts);
  return counts;
}

v1::Column Reals(const std::vector<double>& values) {
  v1::Column column;
  SetColumn(values, column);
  return column;
}

// Two rows, or with `each` two weights a row along the first axis.
v1::Events SeedEvents(const Layout& layout, bool each) {
  v1::Events events;
  for (const Axis& axis : layout.axes()) {
    v1::Column& column = *events.add_columns();
    if (axis.kind == AxisKind::kStrCategory) {
      column.mutable_strings()->add_values("a");
      column.mutable_strings()->add_values("z");
    } else if (axis.is_continuous()) {
      column = Reals({1.5, 3});
    } else {
      SetColumn(std::vector<int16_t>{1, 0}, column);
    }
    if (each) column.set_axis(axis.name);
  }
  if (each) events.mutable_columns(0)->set_each(true);
  const bool one_row = each && layout.axes().size() == 1;
  *events.mutable_weight() = each && !one_row ? Reals({1, 2, 3, -4}) : Reals({2, 3});
  if (IsMean(layout.storage())) *events.mutable_sample() = Reals({7, 9});
  return events;
}

// A batch for each form.
std::vector<v1::Batch> SeedBatches(const Layout& layout) {
  std::vector<v1::Batch> batches(5);
  *batches[0].mutable_events() = SeedEvents(layout, /*each=*/false);
  *batches[1].mutable_events() = SeedEvents(layout, /*each=*/true);
  std::string two_cells;
  AppendBytes(std::span<const Word>(std::vector<Word>(2 * layout.cell_words(), 3)), two_cells);
  v1::Column indices;
  SetColumn(std::vector<uint32_t>{0, 1}, indices);

  v1::Sparse& rows = *batches[2].mutable_sparse();
  *rows.mutable_indices() = indices.array();
  rows.add_spread(0);
  rows.add_spread(1);
  *rows.mutable_weight() = Reals({1, 2, 3, 4});
  if (IsMean(layout.storage())) rows.mutable_sample()->set_number(5);
  *batches[3].mutable_sparse()->mutable_indices() = indices.array();
  batches[3].mutable_sparse()->set_cells(two_cells);
  batches[4].mutable_dense()->set_first(1);
  batches[4].mutable_dense()->set_cells(two_cells);
  return batches;
}

}  // namespace

absl::Status Fuzz(absl::string_view input) {
  v1::FillRequest request;
  if (!request.ParseFromArray(input.data(), static_cast<int>(input.size()))) {
    return Invalid("not a FillRequest");
  }
  absl::Status taken = Invalid("no batch names a histogram");
  for (uint32_t index = 0; index < TheRig().layouts.size(); ++index) {
    const auto named = [&](const auto& batch) { return batch.histogram() == absl::StrCat(index); };
    if (std::none_of(request.batches().begin(), request.batches().end(), named)) continue;
    const absl::StatusOr<Counts> sharded = RunTask(request, index, Placement::kSharded);
    const absl::StatusOr<Counts> replicated = RunTask(request, index, Placement::kReplicated);
    Require(!absl::IsInternal(sharded.status()), "bad input is no internal error");
    Require(absl::IsResourceExhausted(replicated.status()) || sharded == replicated,
            "the placements agree");
    BF_RETURN_IF_ERROR(taken = sharded.status());
  }
  return taken;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  return MutateMessage(v1::FillRequest(), data, size, max_size, seed);
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (size_t index = 0; index < TheRig().layouts.size(); ++index) {
    const Layout& layout = *TheRig().layouts[index];
    BlockLabels labels;
    for (const size_t axis : layout.growing_axes()) {
      const bool text = layout.axes()[axis].kind == AxisKind::kStrCategory;
      labels.push_back(text ? Label("b") : Label(int64_t{4}));
    }
    v1::FillRequest all;
    for (v1::Batch& batch : SeedBatches(layout)) {
      batch.set_histogram(absl::StrCat(index));
      if (layout.grows()) *batch.add_new_blocks() = ToProto(labels);
      v1::FillRequest one;
      *one.add_batches() = *all.add_batches() = batch;
      seeds.push_back(one.SerializeAsString());
    }
    seeds.push_back(all.SerializeAsString());
  }
  return seeds;
}

}  // namespace binfleet
