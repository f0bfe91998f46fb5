#include "kernels/cuda/cuda_store.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/cuda/buckets.h"
#include "kernels/cuda/cuda_lists.h"
#include "kernels/cuda/host_binning.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/partition.h"
#include "kernels/cuda/project.h"
#include "kernels/cuda/rows.h"
#include "kernels/cuda/scratch.h"
#include "kernels/cuda/spread.h"
#include "kernels/cuda/strategy.h"
#include "kernels/cuda/tile_table.h"
#include "kernels/cuda/tuning.h"
#include "kernels/projecting.h"

namespace binfleet::cuda {
namespace {

// The part of `reserved` that rows with these bases can reach.
Run Reach(const RowsView& rows, std::span<const uint64_t> bases, Run reserved) {
  uint64_t offsets = 1;
  for (const CoordinateView& coordinate : std::span(rows.coordinates, rows.rank)) {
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
  CudaStore(Context& context, std::shared_ptr<const Layout> layout, DeviceArray<uint32_t> missed)
      : context_(context),
        layout_(std::move(layout)),
        table_(context, *layout_, std::move(missed)) {}

  absl::Status Reserve(std::span<const uint64_t> tiles) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    return table_.Reserve(tiles);
  }

  absl::Status Fill(const Events& events) override {
    if (events.rows == 0 || events.width == 0) return absl::OkStatus();
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    return FillFrom(events, nullptr);
  }

  absl::Status Scatter(const Entries& entries) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    return table_.WithAddresses([&] { return QueueScatter(entries, nullptr); });
  }

  absl::StatusOr<OwnedList> FillOrList(const Events& events) override {
    return ListRest(events.rows * events.width,
                    [&](const Unplaced& rest) { return FillFrom(events, &rest); });
  }

  absl::StatusOr<OwnedList> ScatterOrList(const Entries& entries) override {
    return ListRest(entries.cells.size, [&](const Unplaced& rest) {
      return table_.WithAddresses([&] { return QueueScatter(entries, &rest); });
    });
  }

  absl::StatusOr<OwnedList> AddOrList(CellList list) override {
    return ListRest(list.count, [&](const Unplaced& rest) {
      return table_.WithAddresses([&] {
        const CellMap& map = table_.map();
        return BF_CUDA_STATUS(
            LaunchAddOrList(context_.gpu(), ViewList(list, map.cell_words), map, rest));
      });
    });
  }

  absl::Status Add(const Sums& sums) override { return SendSums(sums, LaunchAdd); }
  absl::Status Set(const Sums& sums) override { return SendSums(sums, LaunchSet); }

  absl::StatusOr<uint64_t> SetRounded(CellRun from, const Restriding& order) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    BF_ASSIGN_OR_RETURN(const auto sum, context_.read_pool().AllocateZeros<Weighed>(1));
    BF_RETURN_IF_ERROR(table_.WithAddresses([&] {
      return BF_CUDA_STATUS(LaunchSetRounded(context_.gpu(), CellsOf(from.cells), from.first, order,
                                             table_.map(), sum.get()));
    }));
    Weighed found;
    BF_RETURN_IF_ERROR(context_.Download(&found, sum.get(), sizeof(found)));
    return AddMagnitudes(0, found.refused ? UINT64_MAX : found.magnitude);
  }

  absl::StatusOr<std::unique_ptr<Scratch>> Gather(std::span<const uint64_t> tiles) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    const CellMap& map = table_.map();
    BF_ASSIGN_OR_RETURN(auto scratch, DeviceScratch::Zeros(context_, CellFormat::Plain(map.storage),
                                                           tiles.size() << map.tile_shift));
    BF_RETURN_IF_ERROR(QueueGather(tiles, scratch->data()));
    BF_RETURN_IF_ERROR(table_.CheckMisses());
    return scratch;
  }

  absl::Status CopyTiles(std::span<const uint64_t> tiles, std::span<Word> out) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    const size_t step = tuning::kCopyBytes / layout_->tile_bytes();
    for (size_t first = 0; first < tiles.size(); first += step) {
      const auto piece = tiles.subspan(first, std::min(step, tiles.size() - first));
      const size_t count = piece.size() * layout_->tile_words();
      const absl::MutexLock lock(&context_.copy_mutex());
      BF_ASSIGN_OR_RETURN(const auto words, context_.copy_pool().AllocateZeros<Word>(count));
      BF_RETURN_IF_ERROR(QueueGather(piece, words.get()));
      BF_RETURN_IF_ERROR(context_.Download(&out[first * layout_->tile_words()], words.get(),
                                           count * sizeof(Word)));
    }
    return table_.CheckMisses();
  }

  absl::StatusOr<std::unique_ptr<Scratch>> Project(const Projection& projection, Run window,
                                                   SourceCells source) override {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    const CellMap& map = table_.map();
    BF_ASSIGN_OR_RETURN(
        auto scratch,
        DeviceScratch::Zeros(context_, CellFormat::Reduced(map.storage), window.count));
    BF_RETURN_IF_ERROR(table_.WithAddresses(
        [&] { return ProjectCells(context_, map, source, projection, window, scratch->data()); }));
    BF_RETURN_IF_ERROR(table_.CheckMisses());
    return scratch;
  }

  absl::Status AddProjection(const ScaledProjection& scaled, SourceCells source,
                             Scratch& into) override {
    const CellMap& map = table_.map();
    BF_RETURN_IF_ERROR(CheckTarget(scaled, map.storage, into));
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    BF_RETURN_IF_ERROR(table_.WithAddresses(
        [&] { return AddScaledCells(context_, map, source, scaled, into.data()); }));
    return table_.CheckMisses();
  }

 private:
  using SumsLauncher = decltype(&LaunchAdd);

  // Events as kernels see them, with the working memory that binning them needs.
  struct DeviceEvents {
    RowsView rows;
    DeviceArray<uint64_t> bases;
    DeviceArray<uint64_t> offsets;  // For rows of several weights.
  };

  // Changes no cell, so if memory runs out here the fill can still fall back to the host.
  absl::StatusOr<DeviceEvents> Prepare(const Events& events) {
    if (!axes_) {
      BF_ASSIGN_OR_RETURN(axes_, DeviceAxes::Upload(context_, *layout_));
    }
    const bool has_one_base = events.bases.size() == 1 && events.bases[0] != kDropped;
    DeviceEvents prepared = {
        .rows = axes_->View(events.coordinates, has_one_base ? events.bases[0] : 0)};
    RowsView& rows = prepared.rows;
    rows.width = events.width;
    rows.sample = events.sample;
    if (events.weight.present()) rows.weight = events.weight;
    if (!has_one_base) {
      BF_ASSIGN_OR_RETURN(prepared.bases, context_.Upload(context_.fill_pool(), events.bases));
      rows.bases = prepared.bases.get();
      rows.group = events.group;
    }
    if (rows.width > 1) {
      BF_ASSIGN_OR_RETURN(prepared.offsets, AllocateOffsets(context_, events.rows));
    }
    return prepared;
  }

  // Returns the entries that `queue` leaves, out of this many.
  absl::StatusOr<OwnedList> ListRest(size_t entries,
                                     absl::FunctionRef<absl::Status(const Unplaced&)> queue) {
    BF_ASSIGN_OR_RETURN(const DeviceScope scope, context_.Enter());
    OwnedList rest = {nullptr, entries};
    BF_ASSIGN_OR_RETURN(rest.memory, NewList(context_, entries, layout_->cell_words()));
    BF_ASSIGN_OR_RETURN(const auto counter, context_.list_pool().AllocateZeros<uint32_t>(1));
    BF_RETURN_IF_ERROR(queue({ViewList(rest.view(), layout_->cell_words()), counter.get()}));
    uint32_t count = 0;
    BF_RETURN_IF_ERROR(context_.Download(&count, counter.get(), sizeof(count)));
    rest.count = count;
    return rest;
  }

  // Here and below, entries without a tile go to `rest` unless that is null.
  absl::Status FillFrom(const Events& events, const Unplaced* rest) {
    if (events.width > RowsView::kMaxEntries) {
      return Invalid("a row has ", events.width, " weights; the limit is ", RowsView::kMaxEntries);
    }
    absl::Status status = table_.WithAddresses([&] { return QueueFill(events, rest); });
    status.Update(context_.KeepAlive(events.owner));
    return status;
  }

  absl::Status QueueFill(const Events& events, const Unplaced* rest) {
    const absl::StatusOr<DeviceEvents> prepared = Prepare(events);
    const bool lacks_room = prepared.ok() ? !Uploader::Fits(HostBytesPerRow(prepared->rows))
                                          : absl::IsResourceExhausted(prepared.status());
    if (lacks_room && IsOnHost(events)) {
      return BinOnHost(*layout_, events,
                       [&](const Entries& entries) { return QueueScatter(entries, rest); });
    }
    BF_RETURN_IF_ERROR(prepared.status());
    const RowsView& rows = prepared->rows;
    const Run reach = Reach(rows, events.bases, table_.cells());
    return ForEachChunk(
        context_, rows, events.rows, rows.width == 1 ? SIZE_MAX : tuning::kMaxBinnedRows,
        [&](const RowsView& chunk, size_t /*first_row*/) -> absl::Status {
          if (chunk.width == 1) return AddRows(chunk, reach, rest);
          if (rest == nullptr) {
            const uint64_t groups = events.bases.size() / events.width;
            BF_ASSIGN_OR_RETURN(const bool added,
                                AddSummedRows(context_, table_.map(), chunk, groups));
            if (added) return absl::OkStatus();
          }
          return Spread(chunk, reach, prepared->offsets.get(), rest);
        });
  }

  absl::Status QueueScatter(const Entries& entries, const Unplaced* rest) {
    RowsView rows = {.offsets = entries.cells, .sample = entries.sample};
    if (entries.weight.present()) rows.weight = entries.weight;
    return ForEachChunk(context_, rows, entries.cells.size, SIZE_MAX,
                        [&](const RowsView& chunk, size_t /*first_row*/) {
                          return AddRows(chunk, table_.cells(), rest);
                        });
  }

  absl::Status QueueGather(std::span<const uint64_t> tiles, Word* out) {
    const auto gather = [&](std::span<const uint64_t> chunk, size_t first) {
      return BF_CUDA_STATUS(LaunchGather(context_.gpu(), table_.map(), chunk.data(), chunk.size(),
                                         out + first * layout_->tile_words()));
    };
    return table_.WithAddresses([&] { return context_.uploader().SendInChunks(tiles, gather); });
  }

  // Bins each row once, and then reads the weights in the order in which they lie.
  absl::Status Spread(RowsView rows, Run reach, uint64_t* offsets, const Unplaced* rest) {
    BF_RETURN_IF_ERROR(BinChunk(context_.gpu(), rows, offsets));
    rows.offsets = {ColumnType::kUint64, offsets, rows.end / rows.width, true};
    return AddRows(rows, reach, rest);
  }

  absl::Status AddRows(const RowsView& rows, Run reach, const Unplaced* rest) {
    const Gpu& gpu = context_.gpu();
    if (rest != nullptr) return BF_CUDA_STATUS(LaunchFillOrList(gpu, rows, table_.map(), *rest));
    const Workload work = {.storage = table_.map().storage,
                           .cells = reach,
                           .entries = rows.end,
                           .counts = AreCounts(rows.weight, table_.map())};
    const PrivateCopies copies = PlanCopies(gpu, work);
    const Buckets buckets = copies.copies == 0 ? PlanBuckets(gpu, work) : Buckets{};
    if (buckets.cells != 0) return CountInBuckets(context_, table_.map(), rows, buckets);
    const Slabs slabs = copies.copies == 0 ? PlanSlabs(gpu, work) : Slabs{};
    if (slabs.count != 0 && slabs.range_bits == 0) {
      return BF_CUDA_STATUS(LaunchFillInSlabs(gpu, rows, table_.map(), slabs));
    }
    if (slabs.count != 0 || PartitionPays(gpu, work, table_.bytes())) {
      return FillPartitioned(context_, table_, rows, slabs);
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
    const size_t per_chunk = Uploader::RowsPerChunk(words * sizeof(Word) + sizeof(RunStart));
    for (uint64_t begin = 0; begin < cells; begin += per_chunk) {
      const uint64_t end = std::min(begin + per_chunk, cells);
      const auto first = std::ranges::upper_bound(starts, begin, {}, &RunStart::position) - 1;
      const auto last = std::ranges::lower_bound(starts, end, {}, &RunStart::position);
      const auto chunk = sums.words.subspan(begin * words, (end - begin) * words);
      BF_RETURN_IF_ERROR(table_.WithAddresses([&] {
        return SendChunk(begin, {first, last}, chunk, launch);
      }));
    }
    return absl::OkStatus();
  }

  absl::Status SendChunk(uint64_t begin, std::span<const RunStart> runs,
                         std::span<const Word> words, SumsLauncher launch) {
    const void* run_data = runs.data();
    const void* word_data = words.data();
    const Uploader::Array arrays[] = {{&run_data, runs.size_bytes()},
                                      {&word_data, words.size_bytes()}};
    return context_.uploader().Send(arrays, [&] {
      const SumsView view = {.begin = begin,
                             .end = begin + words.size() / table_.map().cell_words,
                             .runs = static_cast<const RunStart*>(run_data),
                             .run_count = runs.size(),
                             .words = static_cast<const Word*>(word_data)};
      return BF_CUDA_STATUS(launch(context_.gpu(), view, table_.map()));
    });
  }

  Context& context_;
  std::shared_ptr<const Layout> layout_;
  std::optional<DeviceAxes> axes_;  // From the first Fill that finds room for them.
  TileTable table_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<CellStore>> NewCudaStore(Context& context,
                                                        std::shared_ptr<const Layout> layout) {
  auto missed = context.flag_pool().AllocateZeros<uint32_t>(1);
  // The flag only detects a caller's bug, which is no reason to refuse a histogram.
  if (absl::IsResourceExhausted(missed.status())) missed = DeviceArray<uint32_t>();
  BF_RETURN_IF_ERROR(missed.status());
  return std::make_unique<CudaStore>(context, std::move(layout), *std::move(missed));
}

}  // namespace binfleet::cuda
