#include "kernels/cpu/cpu_backend.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "core/computed_runs.h"
#include "core/reproducible.h"
#include "core/status.h"
#include "kernels/computing.h"
#include "kernels/cpu/cpu_lists.h"
#include "kernels/cpu/fill.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/project.h"
#include "kernels/cpu/project_lists.h"
#include "kernels/cpu/scaled_project.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cpu/tile_table.h"
#include "kernels/cpu/tuning.h"
#include "kernels/host.h"
#include "kernels/projecting.h"

namespace binfleet::cpu {
namespace {

absl::Status CheckOnHost(std::span<const Column> columns) {
  if (std::ranges::none_of(columns, &Column::on_device)) return absl::OkStatus();
  return Invalid("a column is on a GPU, but the device is the CPU; copy it to the host first");
}

absl::Status CheckReserved(bool complete) {
  return complete ? absl::OkStatus() : absl::InternalError("a cell's tile was not reserved");
}

class CpuScratch : public Scratch {
 public:
  static absl::StatusOr<std::unique_ptr<Scratch>> Allocate(CellFormat format, size_t cells) {
    BF_ASSIGN_OR_RETURN(ZeroedWords memory, ZeroedWords::Allocate(cells * format.words()));
    return std::make_unique<CpuScratch>(format, std::move(memory));
  }

  CpuScratch(CellFormat format, ZeroedWords memory) : format_(format), memory_(std::move(memory)) {}

  Word* data() override { return memory_.words().data(); }
  size_t words() const override { return memory_.words().size(); }
  CellFormat format() const override { return format_; }

  absl::Status Read(size_t first, std::span<Word> out) override {
    if (first > words() || out.size() > words() - first) {
      return absl::InternalError("a read passes the end of the scratch");
    }
    std::copy_n(data() + first, out.size(), out.begin());
    return absl::OkStatus();
  }

  absl::Status Write(std::span<const Word> from) override {
    if (from.size() != words()) return absl::InternalError("a write does not fit the scratch");
    std::ranges::copy(from, data());
    return absl::OkStatus();
  }

 private:
  CellFormat format_;
  ZeroedWords memory_;
};

std::span<Word> CellsOf(Scratch& scratch, Run cells) {
  const size_t words = scratch.format().words();
  return {scratch.data() + cells.first * words, cells.count * words};
}

Events RowsOf(const Entries& entries) {
  return {.rows = entries.cells.size, .weight = entries.weight, .sample = entries.sample};
}

class CpuStore : public CellStore {
 public:
  CpuStore(std::shared_ptr<const Layout> layout, MemoryBudget& budget, ThreadPool& pool)
      : layout_(std::move(layout)), table_(*layout_, budget), pool_(pool) {}

  absl::Status Reserve(std::span<const uint64_t> tiles) override { return table_.Reserve(tiles); }

  absl::Status Fill(const Events& events) override {
    return FillFrom({.layout = *layout_, .events = events});
  }

  absl::Status Scatter(const Entries& entries) override {
    return FillFrom({.layout = *layout_, .events = RowsOf(entries), .cells = entries.cells});
  }

  absl::StatusOr<OwnedList> FillOrList(const Events& events) override {
    return FillOrListFrom({.layout = *layout_, .events = events});
  }

  absl::StatusOr<OwnedList> ScatterOrList(const Entries& entries) override {
    return FillOrListFrom({.layout = *layout_, .events = RowsOf(entries), .cells = entries.cells});
  }

  absl::StatusOr<OwnedList> AddOrList(CellList list) override {
    const size_t words = layout_->cell_words();
    SparseCells rest;
    const Word* from = list.words(words);
    for (const uint64_t number : std::span(list.numbers(), list.count)) {
      if (Word* cell = table_.map().Find(number)) {
        AddCell(layout_->storage(), cell, from);
      } else {
        rest.numbers.push_back(number);
        rest.words.insert(rest.words.end(), from, from + words);
      }
      from += words;
    }
    return Join({&rest, 1});
  }

  absl::Status Add(const Sums& sums) override {
    return ForEachPiece(sums, [&](Word* cells, std::span<const Word> words) {
      AddCells(layout_->storage(), {cells, words.size()}, words);
    });
  }

  absl::Status Set(const Sums& sums) override {
    return ForEachPiece(
        sums, [](Word* cells, std::span<const Word> words) { std::ranges::copy(words, cells); });
  }

  absl::StatusOr<uint64_t> SetRounded(CellRun from, const Restriding& order) override {
    const Run run = {from.first, from.cells.cells()};
    const auto cells = RoundCells(from.cells.format(), {from.cells.data(), from.cells.words()});
    std::vector<Run> runs = {run};
    if (order.rank > 0) {
      runs.resize(run.count);
      for (uint64_t i = 0; i < run.count; ++i) runs[i] = {order.Transpose(run.first + i), 1};
    }
    BF_RETURN_IF_ERROR(Set({runs, cells}));
    return MagnitudeOfCells(layout_->storage(), cells);
  }

  absl::StatusOr<std::unique_ptr<Scratch>> Gather(std::span<const uint64_t> tiles) override {
    const size_t words = layout_->tile_words();
    BF_ASSIGN_OR_RETURN(ZeroedWords memory, ZeroedWords::Allocate(tiles.size() * words));
    memory.PreferHugePages();
    auto scratch =
        std::make_unique<CpuScratch>(CellFormat::Plain(layout_->storage()), std::move(memory));
    BF_RETURN_IF_ERROR(CopyTiles(tiles, {scratch->data(), scratch->words()}));
    return scratch;
  }

  absl::Status CopyTiles(std::span<const uint64_t> tiles, std::span<Word> out) override {
    const size_t words = layout_->tile_words();
    for (size_t i = 0; i < tiles.size(); ++i) {
      const Word* tile = table_.map().Find(tiles[i] << layout_->tile_shift());
      tile == nullptr ? std::fill_n(&out[i * words], words, 0)
                      : std::copy_n(tile, words, &out[i * words]);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Scratch>> Project(const Projection& projection, Run window,
                                                   SourceCells source) override {
    const Storage storage = layout_->storage();
    const CellFormat format = CellFormat::Reduced(storage);
    BF_ASSIGN_OR_RETURN(ZeroedWords memory, ZeroedWords::Allocate(window.count * format.words()));
    // So many cells tend to touch every page.
    if (source.tiles.size() << layout_->tile_shift() >= window.count / 2) memory.PreferHugePages();
    auto scratch = std::make_unique<CpuScratch>(format, std::move(memory));
    Word* cells = scratch->data();
    BF_RETURN_IF_ERROR(ProjectTiles(table_.map(), source.tiles, projection, window, cells, pool_));
    BF_RETURN_IF_ERROR(AddLists(storage, source.lists, projection, window, cells, pool_));
    return scratch;
  }

  absl::Status AddProjection(const ScaledProjection& scaled, SourceCells source,
                             Scratch& into) override {
    BF_RETURN_IF_ERROR(CheckTarget(scaled, layout_->storage(), into));
    AddScaledTiles(table_.map(), {source.tiles, layout_->tile_shift()}, scaled, into.data(), pool_);
    return AddScaledLists(layout_->storage(), source.lists, scaled, into.data(), pool_);
  }

 private:
  // Calls `visit` with the stored cells, and the words for them, of each piece that is in one tile.
  template <typename Visitor>
  absl::Status ForEachPiece(const Sums& sums, const Visitor& visit) {
    const CellMap& map = table_.map();
    std::span<const Word> rest = sums.words;
    bool complete = true;
    for (const Run& run : sums.runs) {
      map.ForEachPiece(run, [&](Run piece) {
        const size_t words = piece.count * map.cell_words;
        Word* cells = map.Find(piece.first);
        if (cells != nullptr) visit(cells, rest.first(words));
        complete &= cells != nullptr;
        rest = rest.subspan(words);
      });
    }
    return CheckReserved(complete);
  }

  absl::Status Prepare(const Source& source) {
    const Events& events = source.events;
    BF_RETURN_IF_ERROR(CheckOnHost(events.coordinates));
    BF_RETURN_IF_ERROR(CheckOnHost({{source.cells, events.group, events.weight, events.sample}}));
    table_.PrepareFor(events.rows * events.width);
    return absl::OkStatus();
  }

  absl::Status FillFrom(const Source& source) {
    BF_RETURN_IF_ERROR(Prepare(source));
    return CheckReserved(FillCells(source, table_.map(), pool_));
  }

  absl::StatusOr<OwnedList> FillOrListFrom(const Source& source) {
    BF_RETURN_IF_ERROR(Prepare(source));
    return Join(FillOrListCells(source, table_.map(), pool_));
  }

  absl::StatusOr<OwnedList> Join(std::span<const SparseCells> parts) const {
    size_t count = 0;
    for (const SparseCells& part : parts) count += part.numbers.size();
    OwnedList list;
    BF_ASSIGN_OR_RETURN(list.memory, NewList(count, layout_->cell_words()));
    for (const SparseCells& part : parts) {
      const CellList to = list.view().Part(list.count, part.numbers.size());
      std::ranges::copy(part.numbers, to.numbers());
      std::ranges::copy(part.words, to.words(layout_->cell_words()));
      list.count += to.count;
    }
    return list;
  }

  const std::shared_ptr<const Layout> layout_;
  TileTable table_;
  ThreadPool& pool_;
};

class CpuBackend : public Backend {
 public:
  CpuBackend(uint64_t memory_bytes, size_t threads)
      : budget_("the CPU", memory_bytes), pool_(threads) {}

  std::string model() const override {
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);) {
      if (!line.starts_with("model name")) continue;
      return std::string(absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
    }
    return "CPU";  // Arm processors give no name.
  }

  uint64_t memory_budget() const override { return budget_.limit(); }

  absl::StatusOr<std::unique_ptr<CellStore>> NewStore(
      std::shared_ptr<const Layout> layout) override {
    return std::make_unique<CpuStore>(std::move(layout), budget_, pool_);
  }

  absl::Status CheckRoom(uint64_t bytes) override { return budget_.Check(bytes); }

  std::unique_ptr<ListKernels> NewListKernels(Storage storage) override {
    return cpu::NewListKernels(storage, budget_, pool_.ThreadsFor(kMaxListedBatch));
  }

  absl::Status Bin(const Layout& layout, const Events& events,
                   std::span<uint64_t> offsets) override {
    BF_RETURN_IF_ERROR(CheckOnHost(events.coordinates));
    BinRows(layout, events, offsets, pool_);
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Scratch>> AllocateScratch(CellFormat format,
                                                           uint64_t cells) override {
    return CpuScratch::Allocate(format, cells);
  }

  absl::Status Compute(const Computation& computation, CellRun into) override {
    ComputationView view = ViewComputation(computation, into);
    std::vector<LookupTables> tables;
    tables.reserve(computation.operands.size());
    for (const Computation::Operand& operand : computation.operands) {
      const LookupTables& own = tables.emplace_back(*operand.lookup, computation.cells);
      view.operands[tables.size() - 1] = own.View(operand, own.axes.data(), own.bases.data());
    }
    pool_.ForEachRange(view.count, [&view](Run part, size_t /*thread*/) {
      for (uint64_t i = part.first; i < part.first + part.count; ++i) view.Compute(i);
    });
    return absl::OkStatus();
  }

  absl::Status AddProjection(const ScaledProjection& scaled, CellRun from, Scratch& into) override {
    const CellFormat format = from.cells.format();
    BF_RETURN_IF_ERROR(CheckTarget(scaled, format.storage, into));
    const std::vector<uint64_t> tiles =
        TilesOfRun({from.first, from.cells.cells()}, kComputedTileShift);
    absl::flat_hash_map<uint64_t, Word*> places;
    for (size_t i = 0; i < tiles.size(); ++i) {
      places[tiles[i]] = from.cells.data() + (i << kComputedTileShift) * format.words();
    }
    const CellMap map = {.storage = format.storage,
                         .cell_words = format.words(),
                         .tile_shift = kComputedTileShift,
                         .sparse = &places};
    AddScaledTiles(map, {tiles, kComputedTileShift}, scaled, into.data(), pool_);
    return absl::OkStatus();
  }

  absl::Status AddMultiple(Scratch& into, Scratch& from, Factors factors) override {
    BF_RETURN_IF_ERROR(CheckOperands(into, from));
    const CellFormat into_format = into.format();
    const CellFormat from_format = from.format();
    pool_.ForEachRange(into.cells(), [&](Run part, size_t /*thread*/) {
      Word* sums = CellsOf(into, part).data();
      const Word* terms = CellsOf(from, part).data();
      for (size_t i = 0; i < part.count; ++i) {
        binfleet::AddMultiple(into_format.storage, sums + i * into_format.words(),
                              from_format.storage, terms + i * from_format.words(), factors);
      }
    });
    return absl::OkStatus();
  }

  absl::StatusOr<Compensated> SumNll(Scratch& observed, Scratch& expected,
                                     std::span<const CountedBins> axes, uint64_t first) override {
    BF_RETURN_IF_ERROR(CheckOperands(observed, expected));
    std::vector<Compensated> sums(pool_.ThreadsFor(observed.cells()));
    pool_.ForEachRange(observed.cells(), [&](Run part, size_t thread) {
      sums[thread] = binfleet::SumNll(observed.format().storage, CellsOf(observed, part),
                                      expected.format().storage, CellsOf(expected, part), axes,
                                      first + part.first);
    });
    Compensated total;
    for (const Compensated& sum : sums) total.Add(sum);
    return total;
  }

  absl::Status Fetch(const Column& column, void* host) override {
    BF_RETURN_IF_ERROR(CheckOnHost({&column, 1}));
    if (column.bytes() > 0) memcpy(host, column.data, column.bytes());
    return absl::OkStatus();
  }

 private:
  MemoryBudget budget_;
  ThreadPool pool_;
};

uint64_t ShareOfHostMemory(double share) {
  return static_cast<uint64_t>(share * static_cast<double>(UsableMemoryBytes()));
}

}  // namespace

std::unique_ptr<Backend> OpenBackend(const BackendOptions& options) {
  return std::make_unique<CpuBackend>(
      options.memory_bytes > 0 ? options.memory_bytes : ShareOfHostMemory(options.memory_share),
      options.threads > 0 ? options.threads : CountCores());
}

}  // namespace binfleet::cpu
