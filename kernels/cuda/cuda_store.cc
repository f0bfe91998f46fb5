#include "kernels/cuda/cuda_store.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "kernels/cuda/buckets.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/partition.h"
#include "kernels/cuda/project.h"
#include "kernels/cuda/rows.h"
#include "kernels/cuda/scratch.h"
#include "kernels/cuda/strategy.h"
#include "kernels/cuda/tile_table.h"
#include "kernels/cuda/tuning.h"
#include "kernels/projecting.h"

namespace binfleet::cuda {
namespace {

// The part of `reserved` that rows with these bases can reach.
Run Reach(const RowsView& rows, std::span<const uint64_t> bases, Run reserved) {
  uint64_t offsets = 1;
  for (const Coordinate& coordinate : std::span(rows.coordinates, rows.rank)) {
    offsets += (coordinate.binner.extent() - 1) * coordinate.binner.stride;
  }
  uint64_t first = kDropped;
  uint64_t end = 0;
  for (const uint64_t base : bases) {
    if (base == kDropped) continue;
    first = std::min(first, base);
    end = std::max(end, base + offsets);
  }
  first = std::max(first, reserved.first);
  end = std::min(end, reserved.first + reserved.count);
  return {first, first < end ? end - first : 0};
}

// Fixed cells round each weight on its own, so a count serves only where that changes nothing.
bool AreCounts(const Column& weight, const CellMap& map) {
  const bool exact = std::ldexp(map.weight_scale * map.weight_scale, kFractionBits<3>) >= 1;
  return exact && weight.scalar && weight.At<double>(0) == 1;
}

class CudaStore final : public CellStore {
 public:
  CudaStore(Context& context, const Layout& layout, DeviceAxes axes, DeviceArray<uint32_t> missed)
      : context_(context), axes_(std::move(axes)), table_(context, layout, std::move(missed)) {}

  absl::Status Reserve(std::span<const uint64_t> tiles) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    return table_.Reserve(tiles);
  }

  absl::Status Fill(const Events& events) override {
    if (events.rows == 0 || events.width == 0) return absl::OkStatus();
    if (events.width > RowsView::kMaxEntries) {
      return Invalid("a row has ", events.width, " weights; the limit is ", RowsView::kMaxEntries);
    }
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    absl::Status status = QueueFill(events);
    status.Update(context_.Hold(events.owner));
    return status;
  }

  absl::Status Scatter(const Entries& entries) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    RowsView rows = {.offsets = entries.cells, .sample = entries.sample};
    if (entries.weight.present()) rows.weight = entries.weight;
    return ForEachChunk(context_, rows, entries.cells.size, SIZE_MAX,
                        [&](const RowsView& chunk, size_t /*first_row*/) {
                          return AddRows(chunk, table_.cells());
                        });
  }

  absl::Status Add(const Sums& sums) override { return SendSums(sums, LaunchAdd); }
  absl::Status Set(const Sums& sums) override { return SendSums(sums, LaunchSet); }

  absl::StatusOr<std::unique_ptr<Scratch>> Gather(std::span<const uint64_t> tiles) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    const CellMap& map = table_.map();
    BF_ASSIGN_OR_RETURN(auto scratch, DeviceScratch::Zeros(context_, CellFormat::Plain(map.storage),
                                                           tiles.size() << map.tile_shift));
    if (!tiles.empty()) {
      BF_ASSIGN_OR_RETURN(const auto uploaded, context_.Upload(tiles));
      BF_RETURN_IF_CUDA_ERROR(
          LaunchGather(context_.gpu(), map, uploaded.get(), tiles.size(), scratch->data()));
    }
    BF_RETURN_IF_ERROR(table_.CheckMisses());
    return scratch;
  }

  absl::StatusOr<std::unique_ptr<Scratch>> Project(
      const Projection& projection, Run window,
      std::optional<std::span<const uint64_t>> tiles) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    const CellMap& map = table_.map();
    BF_ASSIGN_OR_RETURN(
        auto scratch,
        DeviceScratch::Zeros(context_, CellFormat::Reduced(map.storage), window.count));
    std::vector<uint64_t> selected;
    if (!tiles) selected = SelectTiles(projection, window, {table_.SortedTiles(), map.tile_shift});
    BF_RETURN_IF_ERROR(
        ProjectTiles(context_, map, tiles.value_or(selected), projection, window, scratch->data()));
    BF_RETURN_IF_ERROR(table_.CheckMisses());
    return scratch;
  }

 private:
  using SumsLauncher = decltype(&LaunchAdd);

  absl::Status QueueFill(const Events& events) {
    RowsView rows = axes_.View(events.coordinates);
    rows.width = events.width;
    rows.sample = events.sample;
    if (events.weight.present()) rows.weight = events.weight;
    DeviceArray<uint64_t> bases;
    if (events.bases.size() == 1 && events.bases[0] != kDropped) {
      rows.base = events.bases[0];
    } else {
      BF_ASSIGN_OR_RETURN(bases, context_.Upload(events.bases));
      rows.bases = bases.get();
      rows.group = events.group;
    }
    const Run reach = Reach(rows, events.bases, table_.cells());
    return ForEachChunk(context_, rows, events.rows,
                        rows.width == 1 ? SIZE_MAX : tuning::kMaxBinnedRows,
                        [&](const RowsView& chunk, size_t /*first_row*/) {
                          return chunk.width == 1 ? AddRows(chunk, reach) : Spread(chunk, reach);
                        });
  }

  // Bins each row once, and then reads the weights in the order in which they lie.
  absl::Status Spread(RowsView rows, Run reach) {
    BF_ASSIGN_OR_RETURN(const auto offsets, BinChunk(context_, rows));
    rows.offsets = {ColumnType::kUint64, offsets.get(), rows.end / rows.width, true};

    return AddRows(rows, reach);
  }

  absl::Status AddRows(const RowsView& rows, Run reach) {
    const Gpu& gpu = context_.gpu();
    const Workload work = {.storage = table_.map().storage,
                           .cells = reach,
                           .entries = rows.end,
                           .counts = AreCounts(rows.weight, table_.map())};
    const PrivateCopies copies = PlanCopies(gpu, work);
    const Buckets buckets = copies.copies == 0 ? PlanBuckets(gpu, work) : Buckets{};
    if (buckets.cells != 0) return CountInBuckets(context_, table_.map(), rows, buckets);
    const Windows windows = copies.copies == 0 ? PlanWindows(gpu, work) : Windows{};
    if (windows.count != 0 && windows.range_bits == 0) {
      return BF_CUDA_STATUS(LaunchFillInWindows(gpu, rows, table_.map(), windows));
    }
    if (windows.count != 0 || PartitionPays(gpu, work, table_.bytes())) {
      return FillPartitioned(context_, table_, rows, windows);
    }
    return BF_CUDA_STATUS(LaunchFill(gpu, rows, table_.map(), copies));
  }

  absl::Status SendSums(const Sums& sums, SumsLauncher launch) {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    std::vector<RunStart> starts;
    uint64_t cells = 0;
    for (const Run& run : sums.runs) {
      if (run.count != 0) starts.push_back({run.first, cells});
      cells += run.count;
    }
    // A chunk has at most as many runs as cells, and those that it needs travel with it.
    const size_t words = table_.map().cell_words;
    const size_t per_chunk = Staging::RowsPerChunk(words * sizeof(Word) + sizeof(RunStart));
    for (uint64_t begin = 0; begin < cells; begin += per_chunk) {
      const uint64_t end = std::min(begin + per_chunk, cells);
      const auto first = std::ranges::upper_bound(starts, begin, {}, &RunStart::position) - 1;
      const auto last = std::ranges::lower_bound(starts, end, {}, &RunStart::position);
      BF_RETURN_IF_ERROR(SendChunk(
          begin, {first, last}, sums.words.subspan(begin * words, (end - begin) * words), launch));
    }
    return absl::OkStatus();
  }

  absl::Status SendChunk(uint64_t begin, std::span<const RunStart> runs,
                         std::span<const Word> words, SumsLauncher launch) {
    const void* run_data = runs.data();
    const void* word_data = words.data();
    const Staging::Array arrays[] = {{&run_data, runs.size_bytes()},
                                     {&word_data, words.size_bytes()}};
    return context_.staging().Send(arrays, [&] {
      const SumsView view = {.begin = begin,
                             .end = begin + words.size() / table_.map().cell_words,
                             .runs = static_cast<const RunStart*>(run_data),
                             .run_count = runs.size(),
                             .words = static_cast<const Word*>(word_data)};
      return BF_CUDA_STATUS(launch(context_.gpu(), view, table_.map()));
    });
  }

  Context& context_;
  DeviceAxes axes_;
  TileTable table_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<CellStore>> NewCudaStore(Context& context, const Layout& layout) {
  BF_ASSIGN_OR_RETURN(DeviceAxes axes, DeviceAxes::Upload(context, layout));
  BF_ASSIGN_OR_RETURN(auto missed, context.working().AllocateZeros<uint32_t>(1));
  return std::make_unique<CudaStore>(context, layout, std::move(axes), std::move(missed));
}

}  // namespace binfleet::cuda
